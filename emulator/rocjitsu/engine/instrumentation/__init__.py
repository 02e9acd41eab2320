"""The engine's one interface for instrumentation. Checks and counters use these names, and no others.

A `Plugin` follows one kernel. Whenever the engine builds a block, the plugin may put callbacks before its
instructions. A callback is generated code with a handler's signature, so a kernel without plugins has none
and pays nothing. For each dispatch the plugin makes a `DispatchMonitor`, which gives the callbacks their
memory, answers their questions and returns the findings.

    plugins.py      the Python side: plugins, monitors, and what they see of kernels and workgroups
    callbacks.py    the generated side: how a callback is written, and what it can reach
    dry_run.py      evaluating an instruction in a callback, to see what it is about to do
    accesses.py     the memory accesses that a dry run shows, and passing one to a shared routine
    wave_copies.py  a second set of registers for a wave, on which instructions can be replayed
"""

from rocjitsu.engine.abi.state import (
    MAX_LANES,
    MAX_LDS_BYTES,
    MAX_SCRATCH_BYTES,
    MAX_WAVES,
    MAX_WORKGROUP_SIZE,
    PLUGIN_MODE_BIT,
    SCRATCH_BUFFER,
    sgpr_offset,
)
from rocjitsu.engine.accesses.regions import RegionRow, in_aperture, rows_up_to
from rocjitsu.engine.instrumentation.accesses import ObservedAccess, PassedAccess, lane_dwords
from rocjitsu.engine.instrumentation.callbacks import Callback, CallbackFrame, callback_body
from rocjitsu.engine.instrumentation.dry_run import DryRun, dry_run_callback, dry_run_fields
from rocjitsu.engine.instrumentation.plugins import (
    DispatchMonitor,
    InstrumentedKernel,
    Plugin,
    PluginFactory,
    RunningWorkgroup,
)
from rocjitsu.engine.instrumentation.wave_copies import SCC_OFFSET, WaveCopy
from rocjitsu.engine.jit.decoding import DecodedOp
from rocjitsu.engine.jit.threaded_code import BlockKey
from rocjitsu.engine.launch import Fault, FaultKind, Launch, Related
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.engine.native.library import Routine, routine

__all__ = [  # noqa: RUF022 (grouped by purpose)
    # Following kernels and dispatches
    "Plugin",
    "PluginFactory",
    "DispatchMonitor",
    "InstrumentedKernel",
    "RunningWorkgroup",
    "Launch",
    # The code that a plugin is shown
    "BlockKey",
    "DecodedOp",
    "OpForm",
    "PLUGIN_MODE_BIT",
    # Writing callbacks
    "Callback",
    "CallbackFrame",
    "callback_body",
    "Routine",
    "routine",
    # Seeing what an instruction will do
    "DryRun",
    "dry_run_callback",
    "dry_run_fields",
    "ObservedAccess",
    "PassedAccess",
    "lane_dwords",
    # Running instructions a second time
    "WaveCopy",
    "SCC_OFFSET",
    "sgpr_offset",
    # Telling where an address belongs
    "SCRATCH_BUFFER",
    "in_aperture",
    "RegionRow",
    "rows_up_to",
    # Reporting
    "Fault",
    "FaultKind",
    "Related",
    # Limits, for sizing a plugin's state
    "MAX_LANES",
    "MAX_LDS_BYTES",
    "MAX_SCRATCH_BYTES",
    "MAX_WAVES",
    "MAX_WORKGROUP_SIZE",
]
