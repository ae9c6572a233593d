# All that building vramtrace needs, for a machine without root. docs/install.md has the commands.
# What it builds runs on glibc 2.28 and later, so the released wheel is built here too.
name: vramtrace
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - gxx_linux-64=13
  - sysroot_linux-64=2.28
  - bzip2
  - cli11
  - d3
  - elfutils
  - libabseil=20220623 # The last with static archives.
  - libabseil-static
  - liblzma-static
  - nlohmann_json
  - zlib
  - zstd-static
