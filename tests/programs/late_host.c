/* Loads a JVM only at the first line on its stdin, and has it collect at each further line. */
#include <dlfcn.h>
#include <jni.h>
#include <stdio.h>

static int next_line(const char *prompt) {
  char line[64];
  puts(prompt);
  fflush(stdout);
  return fgets(line, sizeof line, stdin) != NULL;
}

int main(void) {
  if (!next_line("ready")) return 0;
  void *library = dlopen(JAVA_HOME "/lib/server/libjvm.so", RTLD_NOW);
  jint (*create)(JavaVM **, JNIEnv **, JavaVMInitArgs *) = dlsym(library, "JNI_CreateJavaVM");
  JavaVMOption options[] = {{"-XX:+UseSerialGC", NULL}, {"-Xlog:gc:stderr", NULL}};
  JavaVMInitArgs arguments = {JNI_VERSION_1_8, 2, options, JNI_FALSE};
  JavaVM *vm;
  JNIEnv *java;
  if (create(&vm, &java, &arguments) != JNI_OK) return 1;
  jclass system = (*java)->FindClass(java, "java/lang/System");
  jmethodID gc = (*java)->GetStaticMethodID(java, system, "gc", "()V");
  while (next_line("started")) (*java)->CallStaticVoidMethod(java, system, gc);
  return 0;
}
