// torch.ops.rocm_torch: operators made of the kernels and launchers in PyTorch's own headers.
// Each writes to `out`. A reduction's `out` has size 1 along the reduced dimensions.
#include "torch_glue.h"

#include <ATen/native/SharedReduceOps.h>
#include <torch/library.h>

#include <ATen/native/hip/Loops.cuh>
#include <ATen/native/hip/PersistentSoftmax.cuh>
#include <ATen/native/hip/Reduce.cuh>

namespace rocm_torch {

using namespace at::native;
using at::Tensor;
using at::TensorIterator;

// Operands of another type than Scalar take PyTorch's casting kernels.
template <typename Scalar>
void add(Tensor& out, const Tensor& a, const Tensor& b) {
    auto operands = at::TensorIteratorConfig()
                        .check_all_same_dtype(false)
                        .add_output(out)
                        .add_const_input(a)
                        .add_const_input(b)
                        .build();
    gpu_kernel(operands, [] GPU_LAMBDA(Scalar x, Scalar y) -> Scalar { return x + y; });
}

void gelu_bfloat16(Tensor& out, const Tensor& input) {
    auto operands = TensorIterator::unary_op(out, input);
    gpu_kernel_nocast(operands, [] GPU_LAMBDA(at::BFloat16 x) -> at::BFloat16 {
        return float(x) / 2 * (1 + ::erff(float(x) * float(M_SQRT1_2)));
    });
}

TensorIterator reduction(Tensor& out, const Tensor& input) {
    return at::TensorIteratorConfig()
        .is_reduction(true)
        .resize_outputs(false)
        .check_all_same_dtype(false)
        .add_output(out)
        .add_const_input(input)
        .build();
}

void sum_float(Tensor& out, const Tensor& input) {
    auto operands = reduction(out, input);
    auto plus = [] GPU_LAMBDA(float x, float y) { return x + y; };
    gpu_reduce_kernel<float, float>(operands, func_wrapper<float>(plus));
}

void argmax_half(Tensor& out, const Tensor& input) {
    auto operands = reduction(out, input);
    thrust::pair<float, int64_t> lowest(-INFINITY, 0);
    gpu_reduce_kernel<at::Half, int64_t>(operands, ArgMaxOps<float>{}, lowest);
}

template <typename Scalar, bool IsLog>
void softmax(Tensor& out, const Tensor& input) {
    int rows = input.size(0), width = input.size(1);
    dispatch_softmax_forward<Scalar, Scalar, float, IsLog, false>(
        out.mutable_data_ptr<Scalar>(), input.const_data_ptr<Scalar>(), width, width, rows);
}

TORCH_LIBRARY(rocm_torch, library) {
    library.def("add_float", add<float>);
    library.def("add_half", add<at::Half>);
    library.def("gelu_bfloat16", gelu_bfloat16);
    library.def("sum_float", sum_float);
    library.def("argmax_half", argmax_half);
    library.def("softmax_half", softmax<at::Half, false>);
    library.def("log_softmax_float", softmax<float, true>);
}

}  // namespace rocm_torch
