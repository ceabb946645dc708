"""Moves the interpreter's code to anonymous memory, as Node's --use-largepages does."""

import ctypes

libc = ctypes.CDLL(None)
libc.mmap.restype = libc.mremap.restype = ctypes.c_void_p
with open("/proc/self/maps") as maps:
    line = next(line for line in maps if " r-xp " in line)
start, end = (int(address, 16) for address in line.split()[0].split("-"))
# As in Node, the first page stays.
start += 4096
size = ctypes.c_size_t(end - start)
READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS, MOVE_TO_FIXED = 7, 0x22, 3
copy = libc.mmap(None, size, READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS, -1, ctypes.c_long(0))
with open("/proc/self/exe", "rb") as file:
    file.seek(int(line.split()[2], 16) + 4096)
    ctypes.memmove(copy, file.read(size.value), size.value)
moved = libc.mremap(ctypes.c_void_p(copy), size, size, MOVE_TO_FIXED, ctypes.c_void_p(start))
assert moved == start
