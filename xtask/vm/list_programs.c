// Lists every BPF program in the kernel, and says whether it works in memory that belongs to a CPU.
// It first loads a program of its own, `control`, which does so in both ways. With an argument, it
// gives instead the steps that the verifier took for each, which Linux counts since 5.16.

#define _GNU_SOURCE

#include <err.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_IMAGE_BYTES = 1 << 20, MAX_MAPS = 64 };

// The x86 JIT finds a private stack by `movabs r9, STACK; add r9, gs:[this_cpu_off]`.
static const unsigned char ADD_CPU_OFFSET_TO_R9[] = {0x65, 0x4c, 0x03, 0x0c, 0x25};

// The kernel demands zeros in all that a command does not use, which an initialiser of a union
// does not promise.
static union bpf_attr empty(void) {
  union bpf_attr attr;
  memset(&attr, 0, sizeof attr);
  return attr;
}

static int bpf(enum bpf_cmd command, union bpf_attr *attr) {
  return syscall(SYS_bpf, command, attr, sizeof *attr);
}

static int open_by_id(enum bpf_cmd command, uint32_t id) {
  union bpf_attr attr = empty();
  attr.start_id = id;
  int fd = bpf(command, &attr);
  if (fd < 0) err(1, "cannot open BPF object %u", id);
  return fd;
}

static void read_info(int fd, void *info, size_t size) {
  union bpf_attr attr = empty();
  attr.info.bpf_fd = fd;
  attr.info.info = (uintptr_t)info;
  attr.info.info_len = size;
  if (bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) != 0) err(1, "cannot read about a BPF object");
}

static void load_control(void) {
  union bpf_attr attr = empty();
  attr.map_type = BPF_MAP_TYPE_PERCPU_ARRAY;
  attr.key_size = attr.value_size = 4;
  attr.max_entries = 1;
  int map = bpf(BPF_MAP_CREATE, &attr);
  if (map < 0) err(1, "cannot create the control's map");

  const struct bpf_insn instructions[] = {
      // r1 = map, which takes two instructions
      {.code = BPF_LD | BPF_DW | BPF_IMM, .dst_reg = 1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map},
      {0},
      // *(u64 *)(r10 - 256) = 0
      {.code = BPF_ST | BPF_DW | BPF_MEM, .dst_reg = 10, .off = -256},
      // return 0
      {.code = BPF_ALU64 | BPF_MOV | BPF_K},
      {.code = BPF_JMP | BPF_EXIT},
  };
  attr = empty();
  attr.prog_type = BPF_PROG_TYPE_KPROBE;
  attr.insns = (uintptr_t)instructions;
  attr.insn_cnt = sizeof instructions / sizeof *instructions;
  attr.license = (uintptr_t) "Dual MIT/GPL";
  strcpy(attr.prog_name, "control");
  if (bpf(BPF_PROG_LOAD, &attr) < 0) err(1, "cannot load the control");
}

static bool is_per_cpu(uint32_t map_id) {
  struct bpf_map_info map = {0};
  read_info(open_by_id(BPF_MAP_GET_FD_BY_ID, map_id), &map, sizeof map);
  return map.type == BPF_MAP_TYPE_PERCPU_ARRAY || map.type == BPF_MAP_TYPE_PERCPU_HASH ||
         map.type == BPF_MAP_TYPE_LRU_PERCPU_HASH || map.type == BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE;
}

static void describe(int fd) {
  static unsigned char image[MAX_IMAGE_BYTES];
  uint32_t map_ids[MAX_MAPS] = {0};
  struct bpf_prog_info program = {
      .jited_prog_insns = (uintptr_t)image,
      .jited_prog_len = sizeof image,
      .map_ids = (uintptr_t)map_ids,
      .nr_map_ids = MAX_MAPS,
  };
  read_info(fd, &program, sizeof program);
  // The kernel clears the address if it withholds the image.
  if (!program.jited_prog_insns || !program.jited_prog_len || program.jited_prog_len > sizeof image)
    errx(1, "cannot read the JIT image of %s", program.name);

  bool per_cpu_stack =
      memmem(image, program.jited_prog_len, ADD_CPU_OFFSET_TO_R9, sizeof ADD_CPU_OFFSET_TO_R9);
  int per_cpu_maps = 0;
  for (uint32_t i = 0; i < program.nr_map_ids; i++) per_cpu_maps += is_per_cpu(map_ids[i]);
  printf("%s: per_cpu_stack=%d per_cpu_maps=%d\n", program.name, per_cpu_stack, per_cpu_maps);
}

static void count_steps(int fd) {
  struct bpf_prog_info program = {0};
  read_info(fd, &program, sizeof program);
  printf("%s: %u\n", program.name, program.verified_insns);
}

int main(int argc, __attribute__((unused)) char **argv) {
  void (*list)(int) = argc > 1 ? count_steps : describe;
  load_control();
  for (union bpf_attr at = empty(); bpf(BPF_PROG_GET_NEXT_ID, &at) == 0; at.start_id = at.next_id)
    list(open_by_id(BPF_PROG_GET_FD_BY_ID, at.next_id));
  if (errno != ENOENT) err(1, "cannot list the BPF programs");
  return 0;
}
