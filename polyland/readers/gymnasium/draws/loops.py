"""Installs merge points in the ``while`` loops that draw random numbers.

A merge point is the first instruction of the statement that draws. There the frame's evaluation stack holds nothing
but the iterators of enclosing ``for`` loops. Its callers' frames cannot change while it runs. So within one *scope*,
which ends when the frame returns or one of those iterators advances, the rest of the call depends only on the
frame's locals and on the environment's state.
"""

import dis
import inspect
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from polyland.errors import SourceError
from polyland.readers.gymnasium.draws.generators import draw_context
from polyland.readers.gymnasium.user_code import list_foreign_frames

_TOOL_IDS = (3, 4)
"""The identifiers of ``sys.monitoring`` that have no conventional use."""
_UNCONDITIONAL_EXITS = frozenset(
    {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "RETURN_VALUE", "RAISE_VARARGS", "RERAISE"}
)


class LoopMonitor:
    """Reports the state at each merge point to the active ``Brancher``.

    Args:
        capture_frame: Returns the key of a frame's locals and of the environment's state, at a merge point,
            or None if they cannot be compared.
    """

    def __init__(self, capture_frame: Callable[[FrameType, Hashable], Hashable]) -> None:
        self._capture_frame = capture_frame
        self._tool_id = 0
        self._analysed_calls: set[tuple[CodeType, int]] = set()
        self._iterator_offsets: dict[CodeType, dict[int, set[int]]] = {}
        """By function and merge point: the offsets at which the enclosing ``for`` loops advance."""
        self._run_number = 0
        self._scope_count = 0
        self._scopes: dict[tuple[FrameType, int], Hashable] = {}
        """By frame and merge point, in the current run."""

    @contextmanager
    def install(self) -> Iterator[None]:
        """Hold an identifier of ``sys.monitoring`` within the context."""
        free_ids = [tool_id for tool_id in _TOOL_IDS if sys.monitoring.get_tool(tool_id) is None]
        if not free_ids:
            raise SourceError("Enumerating an environment needs the sys.monitoring tool 3 or 4, but both are in use.")
        self._tool_id = free_ids[0]
        sys.monitoring.use_tool_id(self._tool_id, "polyland")
        try:
            sys.monitoring.register_callback(self._tool_id, sys.monitoring.events.INSTRUCTION, self._handle_instruction)
            yield
        finally:
            self._scopes.clear()
            sys.monitoring.free_tool_id(self._tool_id)

    def add_merge_points(self) -> bool:
        """Add a merge point to each ``while`` loop that encloses the current draw. Return whether any is new."""
        has_new_point = False
        for frame in list_foreign_frames():
            code = frame.f_code
            # The caller of a generator runs between its iterations, so they cannot be merged.
            if code.co_flags & inspect.CO_GENERATOR or (code, frame.f_lasti) in self._analysed_calls:
                continue
            self._analysed_calls.add((code, frame.f_lasti))
            for offset, iterator_offsets in _find_merge_points(code, frame.f_lasti).items():
                known_points = self._iterator_offsets.setdefault(code, {})
                has_new_point |= offset not in known_points
                known_points[offset] = iterator_offsets
                # Clearing the events first enables the instructions that the callback has disabled.
                sys.monitoring.set_local_events(self._tool_id, code, sys.monitoring.events.NO_EVENTS)
                sys.monitoring.set_local_events(self._tool_id, code, sys.monitoring.events.INSTRUCTION)
        return has_new_point

    def _handle_instruction(self, code: CodeType, offset: int) -> Any:
        """Pass a merge point, or end the scopes within a ``for`` loop that advances."""
        merge_points = self._iterator_offsets[code]
        ended_points = [point for point, iterator_offsets in merge_points.items() if offset in iterator_offsets]
        if offset not in merge_points and not ended_points:
            return sys.monitoring.DISABLE
        brancher = draw_context.brancher
        if brancher is None:
            return None
        if self._run_number != brancher.run_number:
            self._run_number = brancher.run_number
            self._scope_count = 0
            self._scopes.clear()

        frame = sys._getframe(1)
        for point in ended_points:
            self._scopes.pop((frame, point), None)
        if offset in merge_points:
            if (frame, offset) not in self._scopes:
                self._scope_count += 1
                self._scopes[frame, offset] = (brancher.decision_prefix, self._scope_count)
            state_key = self._capture_frame(frame, (code, offset))
            if state_key is not None:
                brancher.enter_merge_point((self._scopes[frame, offset], state_key))
        return None


def _find_merge_points(code: CodeType, call_offset: int) -> dict[int, set[int]]:
    """Return the merge point of each ``while`` loop around a call, with the offsets of the ``for`` loops around it."""
    instructions = {instruction.offset: instruction for instruction in dis.get_instructions(code)}
    stack_depths = _compute_stack_depths(instructions)
    for_loops = [instruction for instruction in instructions.values() if instruction.opname == "FOR_ITER"]
    merge_points = {}
    for jump in instructions.values():
        if jump.opname != "JUMP_BACKWARD" or not jump.argval <= call_offset <= jump.offset:
            continue
        if _is_for_loop_head(instructions, jump.argval) or jump.argval not in stack_depths:
            continue
        loop_depth = stack_depths[jump.argval]
        depths = {offset: depth for offset, depth in stack_depths.items() if jump.argval <= offset <= call_offset}
        # The jump of an exception handler lies at the end of the function, so the call may be past the loop.
        if min(depths.values()) < loop_depth:
            continue
        statement_offset = max(offset for offset, depth in depths.items() if depth == loop_depth)
        merge_points[statement_offset] = {
            loop.offset for loop in for_loops if loop.offset < statement_offset < loop.argval
        }
    return merge_points


def _is_for_loop_head(instructions: dict[int, dis.Instruction], offset: int) -> bool:
    """Return whether the instruction at ``offset``, after any prefix of its argument, advances an iterator."""
    while instructions[offset].opname == "EXTENDED_ARG":
        offset = instructions[offset].end_offset
    return instructions[offset].opname == "FOR_ITER"


def _compute_stack_depths(instructions: dict[int, dis.Instruction]) -> dict[int, int]:
    """Return the depth of the evaluation stack before each instruction, except those of exception handlers."""
    stack_depths: dict[int, int] = {}
    pending = [(0, 0)]
    while pending:
        offset, depth = pending.pop()
        if offset in stack_depths or offset not in instructions:
            continue
        stack_depths[offset] = depth
        instruction = instructions[offset]
        if instruction.jump_target is not None:
            effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
            pending.append((instruction.jump_target, depth + effect))
        if instruction.opname not in _UNCONDITIONAL_EXITS:
            effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
            pending.append((instruction.end_offset, depth + effect))
    return stack_depths
