// What memory.py and graphs.py ask of the allocators.
#include <c10/core/StorageImpl.h>
#include <c10/core/TensorImpl.h>

#include "allocator.h"
#include "exports.h"
#include "history.h"
#include "streams.h"

namespace rocjitsu {

// Without a capture, the scope is for the calling thread.
ROCJITSU_EXPORT rocjitsu_begin_pool_scope(uint64_t pool, uint64_t user_pool, uint64_t capture,
                                          c10::DeviceIndex device) {
    return message_of([&] {
        device_cache().begin_pool_scope({{pool, user_pool}, capture, device});
        if (capture) pinned_cache().begin_pool_scope({{pool, user_pool}, capture, device});
    });
}

ROCJITSU_EXPORT rocjitsu_end_pool_scope(uint64_t pool, uint64_t user_pool, uint64_t capture) {
    return message_of([&] {
        device_cache().end_pool_scope({pool, user_pool}, capture);
        if (capture) pinned_cache().end_pool_scope({pool, user_pool}, capture);
    });
}

ROCJITSU_EXPORT rocjitsu_add_pool_users(uint64_t* users, uint64_t pool, uint64_t user_pool, int change) {
    return message_of([&] {
        *users = device_cache().add_users({pool, user_pool}, change);
        pinned_cache().add_users({pool, user_pool}, change);
    });
}

ROCJITSU_EXPORT rocjitsu_free_block(void* address) {
    return message_of([&] { device_allocator().raw_deallocate(address); });
}

ROCJITSU_EXPORT rocjitsu_take_block_again(void* address, size_t bytes) {
    return message_of([&] { device_cache().take_again(address, bytes); });
}

ROCJITSU_EXPORT rocjitsu_owns_block(uint64_t* owns, c10::StorageImpl* storage) {
    return message_of([&] { *owns = storage->data_ptr().get_deleter() == device_allocator().raw_deleter(); });
}

// The storage still points to its block, but will not free it.
ROCJITSU_EXPORT rocjitsu_disown_block(uint64_t* address, c10::StorageImpl* storage) {
    return message_of([&] {
        c10::DataPtr owner = storage->set_data_ptr({storage->mutable_data(), storage->device()});
        *address = reinterpret_cast<uintptr_t>(owner.get());
        owner.release_context();
    });
}

ROCJITSU_EXPORT rocjitsu_own_block(c10::StorageImpl* storage) {
    return message_of([&] {
        void* address = storage->mutable_data();
        TORCH_CHECK(!storage->data_ptr().get_context(), "the storage owns its memory already");
        storage->set_data_ptr_noswap({address, address, device_allocator().raw_deleter(), storage->device()});
    });
}

ROCJITSU_EXPORT rocjitsu_set_tensor_access_error(c10::TensorImpl* tensor, const char* reason) {
    return message_of([&] { tensor->release_storage_and_set_meta_custom_data_ptr_error_msg_(reason); });
}

ROCJITSU_EXPORT rocjitsu_set_storage_access_error(c10::StorageImpl* storage, const char* reason) {
    return message_of([&] { storage->release_data_and_set_meta_custom_data_ptr_error_msg_(reason); });
}

ROCJITSU_EXPORT rocjitsu_set_caching(bool enabled) {
    return message_of([&] { device_cache().set_caching(enabled); });
}

ROCJITSU_EXPORT rocjitsu_set_memory_limit(c10::DeviceIndex device, size_t bytes) {
    return message_of([&] { device_cache().set_limit(device, bytes); });
}

ROCJITSU_EXPORT rocjitsu_record_history(bool with_tracebacks, size_t most_entries, bool clear) {
    return message_of([&] { record_history(with_tracebacks, most_entries, clear); });
}

ROCJITSU_EXPORT rocjitsu_describe_memory(const char** json) {
    thread_local std::string text;
    return message_of([&] { *json = (text = describe_memory(device_cache().blocks())).c_str(); });
}

ROCJITSU_EXPORT rocjitsu_record_pinned_use(const void* address) {
    return message_of([&] { pinned_cache().record_stream(address, current_stream()); });
}

ROCJITSU_EXPORT rocjitsu_empty_device_cache() {
    return message_of([] { device_cache().empty_cache(); });
}

ROCJITSU_EXPORT rocjitsu_empty_pinned_cache() {
    return message_of([] { pinned_cache().empty_cache(); });
}

// The fields of four statistics, in the order that memory.py names them.
ROCJITSU_EXPORT rocjitsu_pinned_stats(int64_t* numbers) {
    return message_of([&] {
        BlockCache::Stats all = pinned_cache().stats(0);
        for (const auto& stats : {all.active, all.active_bytes, all.segment, all.reserved_bytes}) {
            const BlockCache::Stat& total = stats.front();
            for (int64_t number : {total.current, total.peak, total.allocated, total.freed}) *numbers++ = number;
        }
    });
}

ROCJITSU_EXPORT rocjitsu_reset_pinned_stats(bool peaks) {
    auto reset = peaks ? &BlockCache::Stat::reset_peak : &BlockCache::Stat::reset_accumulated;
    return message_of([&] { pinned_cache().reset_stats(0, reset); });
}

}  // namespace rocjitsu
