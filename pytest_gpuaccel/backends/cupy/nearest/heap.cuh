// One query's neighbours as a heap, for one thread. The farthest is on top; of two at the same
// distance, the later point is the farther.
struct Heap {
  double* distances;
  count* indices;

  DEVICE bool farther(count place, double distance, count index) const {
    return distances[place] > distance || (distances[place] == distance && indices[place] > index);
  }

  // Puts a neighbour where the one at `place` was, or as far below as it belongs.
  DEVICE void sink(count place, count size, double distance, count index) const {
    for (count child; (child = 2 * place + 1) < size; place = child) {
      if (child + 1 < size && farther(child + 1, distances[child], indices[child])) ++child;
      if (!farther(child, distance, index)) break;
      distances[place] = distances[child], indices[place] = indices[child];
    }
    distances[place] = distance, indices[place] = index;
  }

  // Leaves them nearest first.
  DEVICE void sort(count size) const {
    for (count place = size / 2; place--;) sink(place, size, distances[place], indices[place]);
    while (size-- > 1) {
      const double distance = distances[size];
      const count index = indices[size];
      distances[size] = distances[0], indices[size] = indices[0];
      sink(0, size, distance, index);
    }
  }
};
