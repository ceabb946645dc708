/* Stands in for OpenJ9's libj9vm, with only the export by which its launcher starts it. */
int J9_CreateJavaVM(void) { return -1; }
