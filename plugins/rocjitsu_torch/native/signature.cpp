#include "signature.h"

#include <ATen/Context.h>
#include <c10/core/DefaultDtype.h>

#include "hip.h"

namespace rocjitsu {
namespace {

constexpr size_t kMostInputs = 64;  // each is compared with all the others
constexpr size_t kUsualBytes = 256;
constexpr size_t kWidestAccess = 16;

enum class Tag : char { kNone, kBool, kInt, kDouble, kString, kDevice, kList, kHostScalar, kTensor, kAlias };

bool storages_overlap(const c10::Storage& one, const c10::Storage& other) {
    return address_of(one.data()) < address_of(other.data()) + other.nbytes() &&
           address_of(other.data()) < address_of(one.data()) + one.nbytes();
}

}  // namespace

Signature::Signature(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
    bytes_.reserve(kUsualBytes);
    add(&op.operator_name(), c10::get_default_dtype_as_scalartype());
    add(at::globalContext().deterministicAlgorithms());
    for (const c10::IValue& argument : arguments) add_value(argument);
}

void Signature::add_value(const c10::IValue& value) {
    if (value.isTensor()) {
        add_tensor(value.toTensor());
    } else if (value.isNone()) {
        add(Tag::kNone);
    } else if (value.isBool()) {
        add(Tag::kBool, value.toBool());
    } else if (value.isInt()) {
        add(Tag::kInt, value.toInt());
    } else if (value.isDouble()) {
        add(Tag::kDouble, value.toDouble());
    } else if (value.isString()) {
        add(Tag::kString, value.toStringRef().size());
        bytes_ += value.toStringRef();
    } else if (value.isDevice() && value.toDevice().is_cuda()) {
        c10::Device device = value.toDevice();
        if (!device.has_index()) device.set_index(static_cast<c10::DeviceIndex>(hip::current_device()));
        if (!device_) device_ = device;
        add(Tag::kDevice, device.index());
    } else if (value.isList()) {
        add(Tag::kList, value.toListRef().size());
        for (const c10::IValue& element : value.toListRef()) add_value(element);
    } else {
        complete_ = false;
    }
}

void Signature::add_tensor(const at::Tensor& tensor) {
    if (!tensor.defined()) return add(Tag::kNone);
    if (tensor.is_cuda() && !device_) device_ = tensor.device();
    bool plain = tensor.layout() == c10::kStrided && tensor.has_storage() && !tensor.is_nested() &&
                 !tensor.is_conj() && !tensor.is_neg() && !tensor._is_zerotensor() &&
                 !tensor.key_set().has(c10::DispatchKey::Python);
    if (plain && tensor.is_cpu() && tensor.dim() == 0) {
        add(Tag::kHostScalar, tensor.scalar_type(), tensor.unsafeGetTensorImpl()->is_wrapped_number());
        bytes_.append(static_cast<const char*>(tensor.const_data_ptr()), tensor.itemsize());
    } else if (plain && tensor.is_cuda() && inputs_.size() < kMostInputs) {
        auto misalignment = static_cast<char>(address_of(tensor.const_data_ptr()) % kWidestAccess);
        add(Tag::kTensor, tensor.scalar_type(), tensor.device().index(), misalignment, tensor.dim());
        for (int64_t size : tensor.sizes()) add(size);
        for (int64_t stride : tensor.strides()) add(stride);
        add_aliasing(tensor);
        inputs_.push_back(tensor);
    } else {
        complete_ = false;
    }
}

void Signature::add_aliasing(const at::Tensor& tensor) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
        const at::Tensor& earlier = inputs_[index];
        if (tensor.is_same(earlier) || storages_overlap(tensor.storage(), earlier.storage())) {
            Word distance = address_of(tensor.const_data_ptr()) - address_of(earlier.const_data_ptr());
            add(Tag::kAlias, index, tensor.is_same(earlier), distance);
        }
    }
}

}  // namespace rocjitsu
