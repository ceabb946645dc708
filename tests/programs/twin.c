/* Linked in twice, so that two symbols share each name. */
__attribute__((used)) static long twin = 1;
__attribute__((used, noinline)) static long twin_function(void) { return twin++; }
