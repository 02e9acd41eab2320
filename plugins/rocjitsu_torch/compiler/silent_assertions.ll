; Triton prints a failed assertion from every lane, and then traps. Linked ahead of the device library,
; these leave only the trap, which the emulator reports once with the assertion's text.

define i64 @__ockl_fprintf_stderr_begin() alwaysinline {
  ret i64 0
}

define i64 @__ockl_printf_append_string_n(i64 %message, ptr %text, i64 %length, i32 %is_last) alwaysinline {
  ret i64 %message
}
