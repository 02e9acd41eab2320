// What makes "cuda" a device: its guard, streams, events, generators and hooks.
#pragma once

#include <c10/core/GeneratorImpl.h>

namespace rocjitsu {

// A CUDA build of PyTorch registers its own as it is imported, so this must come afterwards.
void install_device();

// For the compiler's process, which traces tensors of the device and never touches it.
void install_idle_device();

// One for each device, in order. Python makes them, having no way to ask for them.
void add_default_generator(c10::GeneratorImpl* generator);

}  // namespace rocjitsu
