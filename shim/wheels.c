/* Keeps the HIP runtime that rocjitsu-run supplies away from a Python that has a wheel with its own.
 *
 * Only the Python itself knows its packages, and the loader reads LD_LIBRARY_PATH once. So just before it
 * runs its program, such a Python starts again without what was added. An audit hook sees that moment
 * whatever the options and PYTHONPATH are.
 */
#include "shim.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* rocjitsu/runtime/installation.py sets these. */
static const char ADDED_PATHS[] = "ROCJITSU_INTERNAL_ADDED_PATHS";
static const char WHEEL_FOLDERS[] = "ROCJITSU_INTERNAL_WHEEL_FOLDERS";
static const char HIP_LIBRARY[] = "ROCJITSU_INTERNAL_HIP_LIBRARY";
static const char ROCBLAS_LIBRARY[] = "ROCJITSU_INTERNAL_ROCBLAS_LIBRARY";

/* These are null in a process that is no Python. */
#define PYTHON_API __attribute__((weak, visibility("default")))
PYTHON_API int PySys_AddAuditHook(int (*hook)(const char *, void *, void *), void *data);
PYTHON_API void *PyGILState_GetThisThreadState(void);
PYTHON_API void *PySys_GetObject(const char *name);
PYTHON_API ssize_t PyList_Size(void *list);
PYTHON_API void *PyList_GetItem(void *list, ssize_t index);
PYTHON_API void *PyUnicode_EncodeFSDefault(void *text);
PYTHON_API char *PyBytes_AsString(void *bytes);
PYTHON_API void Py_DecRef(void *object);
PYTHON_API void PyErr_Clear(void);

static char **arguments;

__attribute__((constructor)) static void remember_arguments(int count, char **given) {
    arguments = count ? given : NULL;
}

static char *copy_of_variable(const char *name) { return strdup(getenv(name) ? getenv(name) : ""); }

static bool is_listed(const char *list, const char *entry) {
    for (size_t length; *list; list += length + (list[length] == ':')) {
        length = strcspn(list, ":");
        if (length == strlen(entry) && strncmp(list, entry, length) == 0)
            return true;
    }
    return false;
}

static void remove_added_paths(const char *variable) {
    char *entries = copy_of_variable(variable), *kept = copy_of_variable(variable), *end = kept;
    for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));)
        if (!is_listed(getenv(ADDED_PATHS), entry))
            end = stpcpy(stpcpy(end, end == kept ? "" : ":"), entry);
    if (end == kept)
        unsetenv(variable);
    else
        setenv(variable, kept, true);
    free(entries);
    free(kept);
}

/* The real path of the HIP in a folder, or NULL. The caller frees it. */
static char *hip_in(const char *folder) {
    char pattern[2 * PATH_MAX + sizeof "/libamdhip64.so*"], *end = pattern;
    for (; *folder; *end++ = *folder++)
        if (strchr("*?[\\", *folder))
            *end++ = '\\';
    strcpy(end, "/libamdhip64.so*");
    glob_t found;
    char *hip = glob(pattern, 0, NULL, &found) == 0 ? realpath(found.gl_pathv[0], NULL) : NULL;
    globfree(&found);
    return hip;
}

static char *hip_among(const char *packages) {
    char *names = copy_of_variable(WHEEL_FOLDERS), *hip = NULL, folder[PATH_MAX];
    for (char *rest = names, *name; !hip && (name = strsep(&rest, ":"));)
        if (snprintf(folder, sizeof folder, "%s/%s", *packages ? packages : ".", name) < PATH_MAX)
            hip = hip_in(folder);
    free(names);
    return hip;
}

static char *hip_in_a_wheel(void) {
    void *path = PySys_GetObject("path");
    char *hip = NULL;
    for (ssize_t i = 0; path && !hip && i < PyList_Size(path); i++) {
        void *entry = PyUnicode_EncodeFSDefault(PyList_GetItem(path, i));
        hip = entry ? hip_among(PyBytes_AsString(entry)) : NULL;
        Py_DecRef(entry);
        PyErr_Clear(); /* an entry need not be a string */
    }
    PyErr_Clear();
    return hip;
}

static bool is_chosen(const char *hip) {
    char chosen[PATH_MAX];
    return getenv(HIP_LIBRARY) && realpath(getenv(HIP_LIBRARY), chosen) && strcmp(chosen, hip) == 0;
}

static void start_again_with(const char *hip) {
    remove_added_paths("LD_LIBRARY_PATH");
    remove_added_paths("TRITON_LIBHIP_PATH");
    unsetenv(ADDED_PATHS);
    unsetenv(ROCBLAS_LIBRARY);
    setenv(HIP_LIBRARY, hip, true);
    char python[PATH_MAX];
    bool is_loaded_by_kernel = getauxval(AT_BASE) != 0; /* or else the executable is the loader */
    if (is_loaded_by_kernel && realpath("/proc/self/exe", python))
        execv(python, arguments);
    fprintf(stderr, "rocjitsu: another HIP may hide this Python's own, %s. Give its folder to --rocm\n", hip);
}

static int on_audit_event(const char *event, void *details, void *data) {
    (void)details, (void)data;
    static bool has_looked;
    if (has_looked || strncmp(event, "cpython.run_", strlen("cpython.run_")) != 0)
        return 0;
    has_looked = true;
    char *hip = getenv(ADDED_PATHS) ? hip_in_a_wheel() : NULL;
    if (hip && !is_chosen(hip))
        start_again_with(hip);
    free(hip);
    return 0;
}

/* Python frees a hook with the allocator that it chooses as it starts, so a constructor would be too early. */
void hook_python_start(void) {
    static bool is_hooked;
    if (!PySys_AddAuditHook || !PyGILState_GetThisThreadState() || EXCHANGE(is_hooked, true))
        return;
    if (arguments && getenv(ADDED_PATHS))
        PySys_AddAuditHook(on_audit_event, NULL);
}
