// A class that the other units only declare.
struct Hidden {
  float* secret;
};

Hidden* MakeHidden(float* block) { return new Hidden{block}; }
