// PyTorch's streams. The id of each is its hipStream_t, so the default stream is HIP's null stream.
#pragma once

#include <c10/core/Stream.h>

#include "hip.h"

namespace rocjitsu {

inline hip::Handle handle_of(c10::Stream stream) { return reinterpret_cast<hip::Handle>(stream.id()); }

// A negative index means the current device.
c10::Device gpu(c10::DeviceIndex index = -1);

c10::Stream current_stream(c10::DeviceIndex index = -1);
void set_current_stream(c10::Stream stream);

// As in PyTorch, a few streams are handed out in turn and never destroyed.
c10::Stream stream_from_pool(c10::DeviceIndex index, int priority);
// The pool will not hand this stream out again.
void remove_from_pool(hip::Handle stream);

// The id of the graph capture in which the stream takes part, or 0.
uint64_t capture_of(c10::Stream stream);

// Meanwhile this thread may make calls that a capture forbids, such as hipMalloc.
class RelaxedCapture {
  public:
    RelaxedCapture() { hip::api().ThreadExchangeStreamCaptureMode(&mode_); }
    ~RelaxedCapture() { hip::api().ThreadExchangeStreamCaptureMode(&mode_); }

  private:
    int mode_ = hip::kCaptureModeRelaxed;
};

}  // namespace rocjitsu
