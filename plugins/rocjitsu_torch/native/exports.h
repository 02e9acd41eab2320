// How functions are offered to Python, which calls them through library.py.
#pragma once

#include <c10/util/Exception.h>

#include <string>

#define ROCJITSU_EXPORT extern "C" __attribute__((visibility("default"))) const char*

namespace rocjitsu {

// An exception cannot cross ctypes, so its message is returned. Null means success.
template <class Body>
const char* message_of(Body body) try {
    body();
    return nullptr;
} catch (const c10::Error& error) {
    thread_local std::string message;
    message = error.what_without_backtrace();
    return message.c_str();
}

}  // namespace rocjitsu
