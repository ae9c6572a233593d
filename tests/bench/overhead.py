"""The time rows of cost.py."""

import cost

if __name__ == "__main__":
    cost.main(default_rows=["time"])
