//! The hold interrupts no system call of a command.
