import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;

/** After a line on stdin, asks each memory pool for its usage many times, as a monitor does. */
public class Pools {
  public static void main(String[] args) throws Exception {
    System.out.println("ready");
    System.in.read();
    for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
      for (int i = 0; i < 20_000; i++) {
        pool.getUsage();
      }
    }
    System.gc();
    System.out.println("done");
  }
}
