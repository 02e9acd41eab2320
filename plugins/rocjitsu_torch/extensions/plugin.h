// Calls the functions that native/ exports, from inside an extension.
#pragma once

#include <c10/util/Exception.h>
#include <dlfcn.h>

namespace rocjitsu {

template <class... Arguments>
void call_plugin(const char* name, Arguments... arguments) {
    static void* const library = dlopen("librocjitsu_torch.so", RTLD_NOW | RTLD_NOLOAD);  // build.py's soname
    TORCH_CHECK(library, "this extension was built for rocjitsu's PyTorch plugin, and runs only under rocjitsu-run");
    void* function = dlsym(library, name);
    TORCH_CHECK(function, "this extension was built for another release of rocjitsu: build it again");
    const char* failure = reinterpret_cast<const char* (*)(Arguments...)>(function)(arguments...);
    TORCH_CHECK(!failure, failure);
}

}  // namespace rocjitsu
