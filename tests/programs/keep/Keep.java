import java.io.File;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryUsage;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;

/** Keeps items in a queue: see tests/src/keeper.rs. They lie in the heap, native or metaspace. */
public final class Keep {
    private static volatile Object garbage;

    private static Object item(String place) {
        if (place.equals("metaspace")) {
            ClassLoader loader = new ClassLoader() { };
            Class<?>[] kinds = {Runnable.class};
            return Proxy.newProxyInstance(loader, kinds, (proxy, method, values) -> null);
        }
        return place.equals("native") ? ByteBuffer.allocateDirect(16 << 10) : new byte[1008];
    }

    public static void main(String[] arguments) throws InterruptedException {
        String place = arguments[0];
        int each = place.equals("heap") ? 1 : 16;
        long rate = Long.parseLong(arguments[1]);
        long first = Long.parseLong(arguments[2]);
        long most = Long.parseLong(arguments[3]);
        ArrayDeque<Object> queue = new ArrayDeque<>();
        long start = System.nanoTime();
        for (long made = 0; ; Thread.sleep(10)) {
            for (; made < first + (System.nanoTime() - start) / 1e9 * rate; made += each) {
                queue.add(item(place));
                if (queue.size() * each > most) {
                    queue.remove();
                }
            }
            for (int i = 0; i < 300; i++) {
                garbage = new byte[1008];
            }
            if (new File("measure").delete()) {
                System.gc();
                MemoryUsage heap = ManagementFactory.getMemoryMXBean().getHeapMemoryUsage();
                System.out.println("live " + heap.getUsed());
            }
        }
    }
}
