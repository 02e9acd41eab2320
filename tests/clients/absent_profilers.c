/* CuPy's and JAX's wheels are linked with roctracer and rocprofiler-sdk, which Debian does not package.
 * This library takes their place, and refuses whatever it is asked. */

enum { GENERIC_ERROR = 1 };

#define REFUSED(name) \
    int name(void) { return GENERIC_ERROR; }

REFUSED(roctracer_start)
REFUSED(roctracer_stop)

REFUSED(rocprofiler_assign_callback_thread)
REFUSED(rocprofiler_configure_buffer_tracing_service)
REFUSED(rocprofiler_configure_callback_tracing_service)
REFUSED(rocprofiler_context_is_valid)
REFUSED(rocprofiler_create_buffer)
REFUSED(rocprofiler_create_callback_thread)
REFUSED(rocprofiler_create_context)
REFUSED(rocprofiler_flush_buffer)
REFUSED(rocprofiler_force_configure)
REFUSED(rocprofiler_get_timestamp)
REFUSED(rocprofiler_iterate_callback_tracing_kind_operations)
REFUSED(rocprofiler_iterate_callback_tracing_kinds)
REFUSED(rocprofiler_query_available_agents)
REFUSED(rocprofiler_query_callback_tracing_kind_name)
REFUSED(rocprofiler_query_callback_tracing_kind_operation_name)
REFUSED(rocprofiler_start_context)
REFUSED(rocprofiler_stop_context)

const char *rocprofiler_get_status_string(void) { return "rocprofiler-sdk is not installed"; }
