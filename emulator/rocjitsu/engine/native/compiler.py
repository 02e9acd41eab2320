"""Compiles LLVM IR to an object file. Only a run that misses the cache imports this, and LLVM with it."""

from functools import cache

import llvmlite.binding as llvm

from rocjitsu.engine.native.host import HostCpu


@cache
def _machine(host: HostCpu) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    is_native = host.cpu == "native"
    return llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name() if is_native else host.cpu,
        features=f"{llvm.get_host_cpu_features().flatten() if is_native else '+avx2'},-vzeroupper",
        opt=2,
        reloc="pic",
        codemodel="small",
    )


def compile_ir(ir: str, host: HostCpu, optimized: bool) -> bytes:
    machine = _machine(host)
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
        builder = llvm.create_pass_builder(machine, options)
        with builder.getModulePassManager() if optimized else llvm.create_new_module_pass_manager() as passes:
            passes.add_sroa_pass()  # even unoptimised code wants its variables in registers
            passes.run(module, builder)
        return bytes(machine.emit_object(module))
