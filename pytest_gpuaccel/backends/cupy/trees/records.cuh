// What the tree kernels pass to each other. growth.py allocates them by their sizes.

// A row in one tree's sample. A node owns a run of these, in the order that they were planted.
struct alignas(16) Entry {
  double weight;
  int row;
  int label;  // of the first output, carried along to save a scattered read
};

// A node yet to be grown.
struct Task {
  int tree, start, size, depth;
  int lefts;  // how many steps to the left end at it; with `start`, this fixes its number
  unsigned seed;
};

// A grown node, in no particular order. A leaf has no rows on its left.
struct Grown {
  double threshold, impurity, weight;
  int tree, start, size, depth, lefts, left_size, feature, missing_left;
};

// What a walk needs of a node, in one read. A leaf's `left` is negative.
struct alignas(16) Step {
  float threshold;
  int feature_and_missing_left;  // twice the one, plus the other
  int left, right;
};

static_assert(sizeof(Entry) == 16 && sizeof(Task) == 24 && sizeof(Grown) == 56, "see growth.py");
static_assert(sizeof(Step) == 16, "see traversal.py");
