#include "tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <c10/core/DeviceGuard.h>

#include "allocator.h"

namespace rocjitsu {
namespace {

using at::Tensor;
using c10::IntArrayRef;
using std::optional;

constexpr c10::DispatchKeySet kDeviceKeys(c10::DispatchKey::CUDA);

Tensor empty(IntArrayRef size, optional<c10::ScalarType> dtype, optional<c10::Layout>,
             optional<c10::Device> device, optional<bool> pinned, optional<c10::MemoryFormat> format) {
    TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
    c10::OptionalDeviceGuard guard(device);
    return at::detail::empty_generic(size, &device_allocator(), kDeviceKeys, c10::dtype_or_default(dtype),
                                     format);
}

Tensor empty_strided(IntArrayRef size, IntArrayRef stride, optional<c10::ScalarType> dtype,
                     optional<c10::Layout>, optional<c10::Device> device, optional<bool> pinned) {
    TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
    c10::OptionalDeviceGuard guard(device);
    return at::detail::empty_strided_generic(size, stride, &device_allocator(), kDeviceKeys,
                                             c10::dtype_or_default(dtype));
}

void grow_storage_to_fit(const Tensor& self) {
    size_t bytes = at::detail::computeStorageNbytes(self.sizes(), self.strides(), self.itemsize(),
                                                    self.storage_offset());
    const c10::Storage& storage = self.storage();
    if (bytes > storage.nbytes()) resize_storage(*storage.unsafeGetStorageImpl(), bytes);
}

// Without strides the tensor becomes contiguous. If the storage cannot grow, the tensor stays as it was.
void set_geometry(const Tensor& self, IntArrayRef size, IntArrayRef stride, int64_t offset) {
    at::detail::check_size_nonnegative(size);
    auto apply = [&](const Tensor& tensor) {
        c10::TensorImpl* impl = tensor.unsafeGetTensorImpl();
        stride.empty() ? impl->set_sizes_contiguous(size) : impl->set_sizes_and_strides(size, stride);
        impl->set_storage_offset(offset);
    };
    Tensor trial =
        at::detail::make_tensor<c10::TensorImpl>(c10::Storage(self.storage()), kDeviceKeys, self.dtype());
    apply(trial);
    grow_storage_to_fit(trial);
    apply(self);
}

const Tensor& resize(const Tensor& self, IntArrayRef size, optional<c10::MemoryFormat> format) {
    if (self.sizes() != size) set_geometry(self, size, {}, self.storage_offset());
    if (format) {
        TORCH_CHECK(format != c10::MemoryFormat::Preserve, "Unsupported memory format ", *format);
        self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    }
    return self;
}

Tensor& set_storage(Tensor& self, c10::Storage storage, int64_t offset, IntArrayRef size,
                    IntArrayRef stride) {
    at::native::checkSetStorage(self, std::move(storage), offset, size, stride, false);
    set_geometry(self, size, stride, offset);
    return self;
}

Tensor& set_nothing(Tensor& self) {
    Tensor nothing = empty({0}, self.scalar_type(), {}, self.device(), {}, {});
    return set_storage(self, nothing.storage(), 0, {0}, {});
}

void record_stream(Tensor& self, c10::Stream stream) {
    device_allocator().recordStream(self.storage().data_ptr(), stream);
}

}  // namespace

void resize_storage(c10::StorageImpl& storage, size_t bytes) {
    TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
    c10::DeviceGuard guard(storage.device());
    c10::DataPtr resized = device_allocator().allocate(bytes);
    if (size_t kept = std::min(bytes, storage.nbytes()))
        device_allocator().copy_data(resized.get(), storage.data(), kept);
    storage.set_data_ptr_noswap(std::move(resized));
    storage.set_nbytes(bytes);
}

void register_tensor_operations(torch::Library& aten) {
    aten.impl("empty.memory_format", empty);
    aten.impl("empty_strided", empty_strided);
    aten.impl("resize_", resize);
    aten.impl("set_.source_Storage_storage_offset", set_storage);
    aten.impl("set_", set_nothing);
    aten.impl("record_stream", record_stream);
}

}  // namespace rocjitsu
