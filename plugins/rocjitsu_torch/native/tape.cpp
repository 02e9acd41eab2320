#include "tape.h"

#include "allocator.h"

namespace rocjitsu {

void Tape::replay(const Tensors& inputs, std::vector<c10::IValue>& results) const {
    c10::SmallVector<c10::Storage, 8> storages(allocations_.size());
    auto storage = [&](size_t allocation) -> const c10::Storage& {
        if (!storages[allocation]) {
            size_t bytes = allocations_[allocation].bytes;
            storages[allocation] =
                c10::Storage(c10::Storage::use_byte_size_t(), bytes, &device_allocator(), true);
        }
        return storages[allocation];
    };

    for (size_t index = 0; index < steps_.size(); ++index) {
        const Step& step = steps_[index];
        c10::SmallVector<Word, 32> words(step.words.begin(), step.words.end());
        c10::SmallVector<size_t, 16> address_words;
        for (auto [word, buffer] : step.relocations) {
            words[word] += address_of(buffer < inputs.size() ? inputs[buffer].const_data_ptr()
                                                             : storage(buffer - inputs.size()).data());
            address_words.push_back(word);
        }
        Recorder::note_step(step.action, words, address_words);
        submit(step.action, words);
        for (auto [word, buffer] : step.relocations) {
            if (buffer >= inputs.size() && allocations_[buffer - inputs.size()].last_step == index) {
                storages[buffer - inputs.size()] = {};
            }
        }
    }

    for (const Result& result : results_) {
        if (auto* input = std::get_if<Input>(&result)) {
            results.emplace_back(inputs[input->index]);
        } else if (auto* fresh = std::get_if<Fresh>(&result)) {
            auto tensor = at::detail::make_tensor<c10::TensorImpl>(
                c10::Storage(storage(fresh->allocation)), c10::DispatchKeySet(c10::DispatchKey::CUDA),
                fresh->dtype);
            tensor.unsafeGetTensorImpl()->set_sizes_and_strides(fresh->sizes, fresh->strides, fresh->offset);
            results.emplace_back(std::move(tensor));
        } else {
            results.push_back(std::get<c10::IValue>(result));
        }
    }
}

thread_local Recorder* Recorder::innermost_ = nullptr;

Recorder::Recorder(const Tensors& inputs) : outer_(innermost_), inputs_(inputs) {
    for (const at::Tensor& input : inputs) {
        Word begin = address_of(input.storage().data());
        buffers_.push_back({begin, begin + input.storage().nbytes(), address_of(input.const_data_ptr())});
    }
    innermost_ = this;
}

Recorder::~Recorder() { innermost_ = outer_; }

void Recorder::note_allocation(const void* address, size_t bytes) {
    if (!bytes) return;
    for (Recorder* recorder = innermost_; recorder; recorder = recorder->outer_) {
        recorder->buffers_.push_back({address_of(address), address_of(address) + bytes, address_of(address)});
        recorder->tape_.allocations_.push_back({bytes});
    }
}

void Recorder::note_step(Action action, c10::ArrayRef<Word> words, c10::ArrayRef<size_t> address_words) {
    for (Recorder* recorder = innermost_; recorder; recorder = recorder->outer_) {
        if (!recorder->spoiled_) recorder->add_step(action, words, address_words);
    }
}

void Recorder::spoil() {
    for (Recorder* recorder = innermost_; recorder; recorder = recorder->outer_) recorder->spoiled_ = true;
}

void Recorder::add_step(Action action, c10::ArrayRef<Word> words, c10::ArrayRef<size_t> address_words) {
    Tape::Step step{action, words.vec(), {}};
    for (size_t word : address_words) {
        if (!words[word]) continue;  // an empty tensor
        std::optional<size_t> buffer = buffer_at(words[word]);
        if (!buffer) {
            spoiled_ = true;
            return;
        }
        step.words[word] -= buffers_[*buffer].origin;
        step.relocations.push_back({word, *buffer});
        if (*buffer >= inputs_.size()) {
            tape_.allocations_[*buffer - inputs_.size()].last_step = tape_.steps_.size();
        }
    }
    tape_.steps_.push_back(std::move(step));
}

std::optional<size_t> Recorder::buffer_at(Word address) const {
    // Newest first: the allocator may have handed out the block of a temporary again.
    for (size_t index = buffers_.size(); index-- > 0;) {
        const Buffer& buffer = buffers_[index];
        if (buffer.origin && buffer.begin <= address && address < buffer.end) return index;
    }
    return std::nullopt;
}

std::optional<Tape::Result> Recorder::describe(const c10::IValue& result) {
    if (result.isInt()) return result;
    if (!result.isTensor()) return std::nullopt;
    const at::Tensor& tensor = result.toTensor();
    if (!tensor.defined()) return result;
    for (size_t index = 0; index < inputs_.size(); ++index) {
        if (tensor.is_same(inputs_[index])) return Tape::Input{index};
    }
    bool plain = tensor.is_cuda() && tensor.has_storage() && !tensor.is_conj() && !tensor.is_neg();
    if (!plain) return std::nullopt;

    size_t allocation = tape_.allocations_.size();
    if (tensor.storage().nbytes()) {
        std::optional<size_t> buffer = buffer_at(address_of(tensor.storage().data()));
        if (!buffer || *buffer < inputs_.size()) return std::nullopt;
        allocation = *buffer - inputs_.size();
    } else {
        tape_.allocations_.push_back({0});
    }
    tape_.allocations_[allocation].last_step = SIZE_MAX;
    return Tape::Fresh{allocation, tensor.dtype(), tensor.sizes().vec(), tensor.strides().vec(),
                       tensor.storage_offset()};
}

std::shared_ptr<const Tape> Recorder::finish(c10::ArrayRef<c10::IValue> results) {
    if (spoiled_) return nullptr;
    for (size_t index = 0; index < inputs_.size(); ++index) {
        bool moved = address_of(inputs_[index].const_data_ptr()) != buffers_[index].origin;
        if (moved) return nullptr;
    }
    for (const c10::IValue& result : results) {
        std::optional<Tape::Result> description = describe(result);
        if (!description) return nullptr;
        tape_.results_.push_back(std::move(*description));
    }
    return std::make_shared<const Tape>(std::move(tape_));
}

}  // namespace rocjitsu
