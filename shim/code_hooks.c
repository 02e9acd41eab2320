/* Hooks on the calls that give ROCr a code object. The emulator may have it load another instead.
 *
 * The functions are in ROCr's `core/runtime/hsa.cpp`, and their caller is HIP's
 * `rocclr/device/rocm/rocprogram.cpp`.
 */
#include "shim.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUCCESS = 0, OUT_OF_RESOURCES = 0x1008 };

/* ROCr reads a code object in place for as long as its reader exists. */
struct replacement {
    uint64_t reader;
    void *code;
    size_t size;
    struct replacement *next;
};

static struct replacement *replacements;
static pthread_mutex_t replacements_lock = PTHREAD_MUTEX_INITIALIZER;

typedef int create_reader(const void *code, size_t size, uint64_t *reader);

/* The size of the code that is to stand in, with its file in `descriptor`, or 0 if there is none. */
static int64_t ask_for_replacement(const void *code, size_t size, int *descriptor) {
    const struct attachment *self = attached();
    if (!self || !code)
        return 0;
    struct message message = {LOADING_CODE, self->handle, (uintptr_t)code, size};
    int64_t result = request(message, NO_PAYLOAD, NO_PAYLOAD, -1, descriptor);
    if (result == -ENODEV)
        exit_without_emulator();
    return result;
}

static int read_replacement(create_reader *create, int descriptor, int64_t size, uint64_t *reader) {
    if (size < 0 || descriptor < 0)
        return OUT_OF_RESOURCES;
    void *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (code == MAP_FAILED)
        return OUT_OF_RESOURCES;
    struct replacement *kept = malloc(sizeof *kept);
    int status = kept ? create(code, size, reader) : OUT_OF_RESOURCES;
    if (status != SUCCESS) {
        munmap(code, size);
        free(kept);
        return status;
    }
    pthread_mutex_lock(&replacements_lock);
    *kept = (struct replacement){*reader, code, size, replacements};
    replacements = kept;
    pthread_mutex_unlock(&replacements_lock);
    return SUCCESS;
}

static struct replacement *take_replacement(uint64_t reader) {
    pthread_mutex_lock(&replacements_lock);
    struct replacement **link = &replacements;
    while (*link && (*link)->reader != reader)
        link = &(*link)->next;
    struct replacement *taken = *link;
    if (taken)
        *link = taken->next;
    pthread_mutex_unlock(&replacements_lock);
    return taken;
}

EXPORT int hsa_code_object_reader_create_from_memory(const void *code, size_t size, uint64_t *reader) {
    create_reader *create = IN_RUNTIME(hsa_code_object_reader_create_from_memory);
    int descriptor = -1;
    int64_t new_size = ask_for_replacement(code, size, &descriptor);
    return new_size ? read_replacement(create, descriptor, new_size, reader) : create(code, size, reader);
}

EXPORT int hsa_code_object_reader_create_from_file(int file, uint64_t *reader) {
    struct stat status;
    int descriptor = -1;
    int64_t new_size = 0;
    size_t size = fstat(file, &status) == 0 ? status.st_size : 0;
    void *code = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (code != MAP_FAILED) {
        new_size = ask_for_replacement(code, size, &descriptor);
        munmap(code, size);
    }
    if (!new_size)
        return IN_RUNTIME(hsa_code_object_reader_create_from_file)(file, reader);
    create_reader *create = IN_RUNTIME(hsa_code_object_reader_create_from_memory);
    return read_replacement(create, descriptor, new_size, reader);
}

EXPORT int hsa_code_object_reader_destroy(uint64_t reader) {
    struct replacement *taken = take_replacement(reader);
    int status = IN_RUNTIME(hsa_code_object_reader_destroy)(reader);
    if (taken)
        munmap(taken->code, taken->size);
    free(taken);
    return status;
}
