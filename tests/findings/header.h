// Stands for a library's header, whose lines are not the ones that a user is looking for.
#define INLINE __attribute__((device, always_inline)) inline

namespace library {
template <typename T> INLINE void put(T *place, T value) {
  *place = value;  // put
}

template <typename T> INLINE void put_at(T *array, int index, T value) {
  put(array + index, value);  // put_at
}
}  // namespace library
