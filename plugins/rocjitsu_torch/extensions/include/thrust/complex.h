// c10::complex computes with rocThrust, which need not be installed. HIP's std::complex does as well.
#if __has_include_next(<thrust/complex.h>)
#include_next <thrust/complex.h>
#else
#pragma once

#include <complex>

namespace thrust {

template <class T>
struct complex : std::complex<T> {
    using std::complex<T>::complex;
    constexpr complex(const std::complex<T>& value) : std::complex<T>(value) {}
};

using std::abs, std::exp, std::log, std::log10, std::polar, std::pow, std::proj, std::sqrt;
using std::acos, std::asin, std::atan, std::cos, std::sin, std::tan;
using std::acosh, std::asinh, std::atanh, std::cosh, std::sinh, std::tanh;

}  // namespace thrust
#endif
