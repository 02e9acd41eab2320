"""The control flow of a code object: the basic blocks that its kernels can reach, and how they link."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from rocjitsu.code import elf
from rocjitsu.code.blocks import Block, Exit, Explorer, Step, Text
from rocjitsu.code.code_object import CodeObject, Kernel
from rocjitsu.code.collection import without_garbage_collection
from rocjitsu.code.image import stored_pointers
from rocjitsu.code.pointers import Pointers, Unknown
from rocjitsu.code.references import Reference, across_branch, references
from rocjitsu.isa.branches import TRANSFERS, Transfer
from rocjitsu.isa.instruction import Kind, Operand

__all__ = ["PRELOAD_PROLOGUE", "Block", "Exit", "Flow", "Step", "entries"]

PRELOAD_PROLOGUE = 256  # hardware that preloads arguments starts this far in
_RETURN_ADDRESS = Operand(Kind.SGPR, 30, 2)  # by the calling convention
_PADDING = (bytes.fromhex("000080bf"), bytes.fromhex("00009fbf"))  # s_nop 0 and s_code_end
_THROUGH_REGISTERS = (Transfer.JUMP_TO_REGISTER, Transfer.CALL_TO_REGISTER)


def entries(kernel: Kernel) -> tuple[int, ...]:
    """Where a kernel's waves may start."""
    first = kernel.descriptor_address + kernel.descriptor.entry_offset
    has_prologue = kernel.descriptor.has_preload_prologue(kernel.target)
    return (first, first + PRELOAD_PROLOGUE) if has_prologue else (first,)


class Flow:
    """The flow of some kernels, or of all. Bad instructions raise nothing: they make ILLEGAL blocks.

    With `whole`, it also covers the functions that have a symbol or whose address is taken, called or not.
    `roots` are further functions to cover. Uncalled functions have `lanes`, or else the last kernel's.
    """

    @without_garbage_collection()
    def __init__(
        self,
        code: CodeObject,
        kernels: Iterable[str] | None = None,
        *,
        whole: bool = False,
        roots: Iterable[int] = (),
        lanes: int | None = None,
    ) -> None:
        self.code, self.target = code, code.target
        self.kernels = code.kernels if kernels is None else {name: code.kernels[name] for name in kernels}
        self.texts = [
            Text(section.header.address, bytes(section.data))
            for section in code.elf.sections
            if section.header.flags & elf.SHF_EXECINSTR
        ]
        self.references: dict[int, Reference] = {}  # by the PC of the last step of each
        self._references_in: dict[Block, list[Reference]] = {}
        self._entries = {entry for kernel in self.kernels.values() for entry in entries(kernel)}
        symbols = [symbol for symbol in code.symbols if self.holds_code(symbol.address)]
        self.data_in_code = [
            range(each.address, each.address + each.size) for each in symbols if each.type != elf.STT_FUNC
        ]
        functions = [symbol for symbol in symbols if symbol.type == elf.STT_FUNC]
        self._all_entries = {entry for kernel in code.kernels.values() for entry in entries(kernel)}
        self.functions = {symbol.address for symbol in functions} - self._all_entries  # where they start
        self._ends = {symbol.address + symbol.size for symbol in functions if symbol.size}
        self._explorer = Explorer(self.target, self.texts, self._ends | self._all_entries, self._is_dead_end)
        self.blocks = self._explorer.blocks

        last_lanes = self.target.lanes
        for kernel in self.kernels.values():
            last_lanes = kernel.descriptor.lanes(self.target)
            for entry in entries(kernel):
                self._explorer.explore(entry, last_lanes)
        self._resolve()
        wanted = {*roots, *(self.functions | self._stored_addresses if whole else ())}
        if uncalled := wanted - self.blocks.keys():
            for entry in sorted(uncalled):
                self._explorer.explore(entry, lanes or last_lanes)
            self._resolve()

    def holds_code(self, address: int) -> bool:
        return any(text.address <= address < text.end for text in self.texts)

    def reachable(self, kernel: str, *, calls: bool = True) -> list[Block]:
        """A kernel's blocks in order of address, with those of the functions that it may call."""
        return self.reachable_from(entries(self.kernels[kernel]), calls=calls)

    def reachable_from(self, starts: Iterable[int], *, calls: bool = True) -> list[Block]:
        waiting = list(starts)
        seen = set(waiting)
        while waiting:
            block = self.blocks[waiting.pop()]
            for start in block.successors + block.callees * calls:
                if start not in seen:
                    seen.add(start)
                    waiting.append(start)
        return [self.blocks[start] for start in sorted(seen)]

    def _is_dead_end(self, pc: int) -> bool:
        """A compiler emits nothing for code that is never reached, so a function may just stop."""
        if pc not in self._ends or pc in self.functions or pc in self._all_entries:
            return False
        words = (
            text.data[pc - text.address : pc - text.address + 4]
            for text in self.texts
            if text.address <= pc < text.end
        )
        return all(word in _PADDING for word in words)

    def _resolve(self) -> None:
        """Link the jumps and calls through registers, and explore where they lead, until nothing is new."""
        searched: dict[int, int] = {}
        changed = True
        while changed:
            self._find_references(searched)
            pointers = self._survey()
            self._complete_references()
            taken = self._taken_addresses(pointers)
            own = set(self.reachable_from(self._entries, calls=False))
            changed = False
            for block in [block for block in self.blocks.values() if _leaves_through_register(block)]:
                before = block.successors, block.callees
                self._link(block, pointers, taken, in_kernel=block in own)
                changed |= before != (block.successors, block.callees)
            for block in list(self.blocks.values()):
                for start in block.successors + block.callees:
                    self._explorer.explore(start, block.lanes)

    def _find_references(self, searched: dict[int, int]) -> None:
        for block in self.blocks.values():
            if searched.get(block.start) != block.end:  # it is new, or has been split
                searched[block.start] = block.end
                self._references_in[block] = list(references(block))
        self.references = {
            each.steps[-1].pc: each for found in self._references_in.values() for each in found
        }

    def _survey(self) -> Pointers:
        self.predecessors: dict[int, list[Block]] = {start: [] for start in self.blocks}  # but for callers
        starts = self._entries | self.functions
        for block in self.blocks.values():
            if block.exit in (Exit.ONWARD, Exit.CALL, Exit.INDIRECT_CALL) and self._runs_out(block):
                block.successors = ()
                block.exit = Exit.END if block.exit is Exit.ONWARD else block.exit
            starts.update(block.callees)
            for start in block.successors:
                self.predecessors[start].append(block)
        return Pointers(self.predecessors, starts, self.references, self._loader_table)

    def _complete_references(self) -> None:
        for block, found in self._references_in.items():
            loose = [each.steps[0].pc for each in found if each.address is None]
            is_fork = loose and block.exit is Exit.BRANCH
            if is_fork and all(self.predecessors[start] == [block] for start in block.successors):
                arms = [self.blocks[start] for start in block.successors]
                for reference in across_branch(block, loose[-1], arms):
                    self.references.pop(loose[-1], None)
                    self.references[reference.steps[-1].pc] = reference

    def _runs_out(self, block: Block) -> bool:
        """Whether a trap, or a call that never returns, is the last that its function holds."""
        stops = block.exit is not Exit.ONWARD or block.steps[-1].instruction.name == "s_trap"
        return stops and block.end in self._ends and not self._is_dead_end(block.end)

    def _link(self, block: Block, pointers: Pointers, taken: set[int], in_kernel: bool) -> None:
        instruction = block.steps[-1].instruction
        pair = instruction.operands["src0"]
        origins = pointers.origins(block, len(block.steps) - 1, pair)
        known = {origin for origin in origins if isinstance(origin, int)}
        is_call, is_direct = TRANSFERS[instruction.name] is Transfer.CALL_TO_REGISTER, known == origins
        problem = f"it is not known where {instruction.name} leads"
        if Unknown.COMPUTED in origins and not is_direct:
            block.exit = Exit.UNRESOLVED
        elif is_call:
            block.exit = Exit.CALL if is_direct else Exit.INDIRECT_CALL
        elif is_direct or in_kernel:
            block.exit = Exit.JUMP if is_direct else Exit.UNRESOLVED
        elif not known and (origins == {Unknown.GIVEN} or pair == _RETURN_ADDRESS):
            block.exit = Exit.RETURN
        else:
            block.exit = Exit.INDIRECT_JUMP
        known |= taken if block.exit in (Exit.INDIRECT_CALL, Exit.INDIRECT_JUMP) else set()
        block.problem = problem if block.exit is Exit.UNRESOLVED else ""
        # Targets are only ever added, so that the search ends.
        if is_call:
            block.callees = tuple(sorted(known.union(block.callees)))
        else:
            block.successors = tuple(sorted(known.union(block.successors)))

    def _taken_addresses(self, pointers: Pointers) -> set[int]:
        """The code that a pointer may lead to: any whose address is made, but for a long jump's target."""
        made = {each.address for each in self.references.values() if each.address is not None}
        for block in self.blocks.values():
            if block.steps and TRANSFERS.get(block.steps[-1].instruction.name) is Transfer.JUMP_TO_REGISTER:
                pair = block.steps[-1].instruction.operands["src0"]
                made -= pointers.origins(block, len(block.steps) - 1, pair) - self.functions
        return self._stored_addresses.union(self._code_among(made))

    def _code_among(self, addresses: Iterable[int]) -> Iterator[int]:
        for address in addresses:
            is_data = any(address in data for data in self.data_in_code)
            if self.holds_code(address) and not is_data and address not in self._all_entries:
                yield address

    @cached_property
    def _stored_addresses(self) -> set[int]:
        return set(self._code_among(stored_pointers(self.code).values()))

    @cached_property
    def _loader_table(self) -> dict[int, int]:
        got = [section.header for section in self.code.elf.sections if section.name == ".got"]
        return {
            place: address
            for place, address in stored_pointers(self.code).items()
            if any(table.address <= place < table.address + table.size for table in got)
        }


def _leaves_through_register(block: Block) -> bool:
    return bool(block.steps) and TRANSFERS.get(block.steps[-1].instruction.name) in _THROUGH_REGISTERS
