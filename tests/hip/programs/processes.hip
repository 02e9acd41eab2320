// Sharing a GPU between processes, and being a good guest in one.
#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>

#include "cases.h"

struct Pipe {
    int ends[2];
    Pipe() { CHECK(pipe(ends) == 0); }
    template <typename T> void send(const T &value) {
        CHECK(write(ends[1], &value, sizeof value) == sizeof value);
    }
    template <typename T> T receive() {
        T value;
        close(ends[1]);
        CHECK(read(ends[0], &value, sizeof value) == sizeof value);
        return value;
    }
};

CASE(vector_add) { check_that_the_gpu_works(); }

CASE(children_forked_before_hip_starts) {
    std::vector<pid_t> children;
    for (int i = 0; i < 3; i++)
        children.push_back(in_child(check_that_the_gpu_works));
    for (pid_t child : children)
        CHECK(succeeded(child));
}

CASE(child_forked_after_hip_starts) {
    int *values = device_ramp();
    CHECK(succeeded(in_child([] { _exit(0); })));
    CHECK(succeeded(in_child([] { become_case("vector_add"); })));
    launch(values, 2, 2);
    check_device_ramp(values, 2, 2);
}

CASE(exec_after_hip_starts) {
    launch(device_ramp(), 2, 2);
    become_case("vector_add");
}

CASE(daemon_outlives_its_parent) {
    Pipe verdict;
    CHECK(succeeded(in_child([&] {
        setsid();
        in_child([&] {
            CHECK(dup2(verdict.ends[1], STDOUT_FILENO) == STDOUT_FILENO);
            close_range(3, ~0U, 0);
            check_that_the_gpu_works();
            putchar('y');
        });
    })));
    CHECK(verdict.receive<char>() == 'y');
}

CASE(descriptors_taken_over_after_hip_starts) {
    int *values = device_ramp();
    FILE *innocent = tmpfile();
    for (int number = 100; number < 1000; number++)
        CHECK(dup2(fileno(innocent), number) == number);
    void *more;
    OK(hipMalloc(&more, 64 * MIB));
    launch(values, 2, 2);
    check_device_ramp(values, 2, 2);
    CHECK(lseek(fileno(innocent), 0, SEEK_END) == 0);
}

CASE(storm_of_signals) {
    struct sigaction interrupting = {};
    interrupting.sa_handler = [](int) {};
    sigaction(SIGALRM, &interrupting, nullptr);
    OK(hipInit(0));
    itimerval often = {{0, 300}, {0, 300}}, never = {};
    setitimer(ITIMER_REAL, &often, nullptr);
    for (int round = 0; round < 50; round++)
        check_that_the_gpu_works();
    setitimer(ITIMER_REAL, &never, nullptr);
}

CASE(hip_in_a_static_destructor) {
    static struct Last {
        int *values = device_ramp();
        Last() { launch(values, 2, 0); }
        ~Last() {
            launch(values, 1, 3);
            check_device_ramp(values, 2, 3);
            OK(hipFree(values));
        }
    } last;
}

CASE(ipc_memory) {
    Pipe handles;
    pid_t importer = in_child([&] {
        int *values;
        OK(hipIpcOpenMemHandle((void **)&values, handles.receive<hipIpcMemHandle_t>(),
                               hipIpcMemLazyEnablePeerAccess));
        launch(values, 3, 1);
        OK(hipDeviceSynchronize());
        OK(hipIpcCloseMemHandle(values));
    });
    device_ramp(); // so that the shared one is not at the start of its buffer
    int *values = device_ramp();
    hipIpcMemHandle_t handle;
    OK(hipIpcGetMemHandle(&handle, values));
    handles.send(handle);
    CHECK(succeeded(importer));
    check_device_ramp(values, 3, 1);
}

CASE(ipc_event) {
    struct Handles {
        hipIpcMemHandle_t memory;
        hipIpcEventHandle_t event;
    } sent;
    Pipe handles;
    pid_t importer = in_child([&] {
        prctl(PR_SET_PDEATHSIG, SIGKILL); // the event of a parent that has failed never comes
        Handles received = handles.receive<Handles>();
        void *values;
        hipEvent_t done;
        OK(hipIpcOpenMemHandle(&values, received.memory, hipIpcMemLazyEnablePeerAccess));
        OK(hipIpcOpenEventHandle(&done, received.event));
        OK(hipEventSynchronize(done));
        check_device_ramp(values, 3, 1);
    });
    int *values = device_ramp();
    hipEvent_t done;
    OK(hipEventCreateWithFlags(&done, hipEventInterprocess | hipEventDisableTiming));
    OK(hipIpcGetMemHandle(&sent.memory, values));
    OK(hipIpcGetEventHandle(&sent.event, done));
    launch(values, 3, 1);
    OK(hipEventRecord(done));
    handles.send(sent);
    check_device_ramp(values, 3, 1);
    CHECK(succeeded(importer));
    OK(hipEventDestroy(done));
}

static int *map_buffer(hipMemGenericAllocationHandle_t buffer) {
    void *address;
    hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
    OK(hipMemAddressReserve(&address, 2 * MIB, 0, nullptr, 0));
    OK(hipMemMap(address, 2 * MIB, 0, buffer, 0));
    OK(hipMemSetAccess(address, 2 * MIB, &access, 1));
    return (int *)address;
}

CASE(exported_buffer_outlives_its_maker) {
    hipMemGenericAllocationHandle_t buffer;
    if (const char *inherited = getenv("EXPORTED")) {
        OK(hipMemImportFromShareableHandle(&buffer, (void *)atol(inherited),
                                           hipMemHandleTypePosixFileDescriptor));
        check_device_ramp(map_buffer(buffer), 5, 2);
        return;
    }
    hipMemAllocationProp kind = {.type = hipMemAllocationTypePinned,
                                 .location = {hipMemLocationTypeDevice, 0}};
    kind.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
    OK(hipMemCreate(&buffer, 2 * MIB, &kind, 0));
    int *values = map_buffer(buffer), descriptor;
    upload_ramp(values);
    launch(values, 5, 2);
    OK(hipDeviceSynchronize());
    OK(hipMemExportToShareableHandle(&descriptor, buffer, hipMemHandleTypePosixFileDescriptor, 0));
    setenv("EXPORTED", std::to_string(dup(descriptor)).c_str(), true);
    become_case("exported_buffer_outlives_its_maker");
}
