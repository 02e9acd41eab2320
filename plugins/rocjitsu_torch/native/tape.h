// Python runs an operation the first time its signature is seen, while a recorder notes what it
// allocates and submits. Later calls replay that tape on their own tensors, without Python.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "step.h"

namespace rocjitsu {

using Tensors = c10::SmallVector<at::Tensor, 6>;

class Tape {
  public:
    // Runs the steps on `inputs`, the device tensors among the arguments, and appends the results.
    void replay(const Tensors& inputs, std::vector<c10::IValue>& results) const;

  private:
    friend class Recorder;

    // Buffers are numbered with the inputs first, then the allocations.
    struct Relocation {
        size_t word, buffer;
    };
    struct Allocation {
        size_t bytes;
        size_t last_step = 0;  // after which a replay frees it
    };
    struct Step {
        Action action;
        std::vector<Word> words;  // an address is kept as its distance from its buffer
        std::vector<Relocation> relocations;
    };
    struct Input {
        size_t index;
    };
    struct Fresh {
        size_t allocation;
        caffe2::TypeMeta dtype;
        std::vector<int64_t> sizes, strides;
        int64_t offset;
    };
    using Result = std::variant<c10::IValue, Input, Fresh>;  // the first is an integer or no tensor

    std::vector<Allocation> allocations_;
    std::vector<Step> steps_;
    std::vector<Result> results_;
};

// Records on its thread for as long as it lives. Recorders nest, as operations do.
class Recorder {
  public:
    explicit Recorder(const Tensors& inputs);
    ~Recorder();
    Recorder(const Recorder&) = delete;
    Recorder& operator=(const Recorder&) = delete;

    // Null if a replay could differ from what was recorded.
    std::shared_ptr<const Tape> finish(c10::ArrayRef<c10::IValue> results);

    static void note_allocation(const void* address, size_t bytes);
    static void note_step(Action action, c10::ArrayRef<Word> words, c10::ArrayRef<size_t> address_words);
    // Something happened that a tape cannot hold, such as a look at the device's data.
    static void spoil();

  private:
    struct Buffer {
        Word begin, end;  // the storage
        Word origin;      // what distances are measured from
    };

    void add_step(Action action, c10::ArrayRef<Word> words, c10::ArrayRef<size_t> address_words);
    std::optional<size_t> buffer_at(Word address) const;
    std::optional<Tape::Result> describe(const c10::IValue& result);

    static thread_local Recorder* innermost_;
    Recorder* outer_;
    const Tensors& inputs_;
    std::vector<Buffer> buffers_;
    Tape tape_;
    bool spoiled_ = false;
};

inline Word address_of(const void* pointer) { return reinterpret_cast<Word>(pointer); }

}  // namespace rocjitsu
