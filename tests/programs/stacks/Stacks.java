import java.lang.reflect.Method;
import java.util.Arrays;

/** Collects from many kinds of frame, and logs its own stack at each collection it asks for. */
public class Stacks {
    static volatile Object kept;
    static Shape shape = new Shape();

    static void log(String kind, int laterLines) {
        StringBuilder line = new StringBuilder(kind);
        StackTraceElement[] frames = new Throwable().getStackTrace();
        for (StackTraceElement frame : Arrays.copyOfRange(frames, 1, frames.length)) {
            int number = frame.getLineNumber();
            line.append('\t').append(frame.getClassName()).append('.').append(frame.getMethodName())
                .append('|').append(frame.getFileName() == null ? "" : frame.getFileName())
                .append('|').append(number < 0 ? "" : number + laterLines);
        }
        System.err.println(line);
    }

    static void collect() {
        System.gc(); log("explicit", 0);
    }

    static void inlined() {
        collect();
    }

    public static void outer() {
        inlined();
    }

    static void recurse(int depth) {
        if (depth > 0) {
            recurse(depth - 1);
        } else {
            outer();
        }
    }

    static class Initialised {
        static {
            outer();
        }
    }

    static class Shape {
        void draw() {}
    }

    /** Loading this discards the code that has inlined the only other draw. */
    static class Circle extends Shape {
        @Override
        void draw() {
            kept = this;
        }
    }

    static void loadAndCollect() throws Exception {
        kept = Class.forName("Stacks$Circle").getDeclaredConstructor().newInstance();
        outer();
    }

    static void deoptimised(boolean loads) throws Exception {
        shape.draw();
        if (loads) {
            loadAndCollect();
        }
        shape.draw();
    }

    static void allocate() {
        log("allocates", 2);
        for (int i = 0; i < 3000; i++) {
            kept = new byte[1 << 16];
        }
    }

    static void onVirtualThread() throws Exception {
        for (Method start : Thread.class.getMethods()) {
            if (start.getName().equals("startVirtualThread")) {
                ((Thread) start.invoke(null, (Runnable) Stacks::outer)).join();
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        // A compiler inlines only the methods of classes that are loaded.
        Runtime.getRuntime();
        shape.draw();
        System.out.println("ready");
        System.in.read();
        outer();
        outer();
        new Initialised();
        Stacks.class.getMethod("outer").invoke(null);
        Arrays.asList(1).forEach(it -> outer());
        recurse(100);
        Thread thread = new Thread(() -> recurse(3), "asker");
        thread.start();
        thread.join();
        onVirtualThread();
        deoptimised(true);
        allocate();
        outer();
        Runtime.getRuntime().halt(0);
    }
}
