import java.io.IOException;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryUsage;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.locks.LockSupport;

/** Allocates until it has caused young, old and explicit collections. */
public class Collect {
  private static volatile Object sink;

  /** A full collection cuts a CMS cycle short, and could do so to every one. */
  private static void awaitFirstCmsCycle() throws InterruptedException {
    for (GarbageCollectorMXBean manager : ManagementFactory.getGarbageCollectorMXBeans()) {
      while (manager.getName().equals("ConcurrentMarkSweep") && manager.getCollectionCount() == 0) {
        Thread.sleep(1);
      }
    }
  }

  /** The same goes for G1's marking, of which older JVMs tell only their log. */
  private static boolean g1HasYetToRemark() throws IOException {
    String log = System.getProperty("g1Log");
    return log != null
        && Files.readAllLines(Paths.get(log)).stream().noneMatch(line -> line.contains("emark"));
  }

  private static void allocate(Object[] kept, boolean withHugeArrays) {
    for (int i = 0; i < 400_000; i++) {
      sink = new byte[500];
      if (i % 5 == 0) {
        kept[i / 5 % kept.length] = sink;
      }
      if (withHugeArrays && i % 100_000 == 0) {
        sink = new byte[2 << 20];
      }
    }
  }

  private static void startIdleThreads(int count) {
    Runnable idle =
        () -> {
          while (true) {
            LockSupport.park();
          }
        };
    for (int i = 0; i < count; i++) {
      Thread thread = new Thread(idle);
      thread.setDaemon(true);
      thread.start();
    }
  }

  public static void main(String[] args) throws Exception {
    startIdleThreads(Integer.getInteger("idleThreads", 0));
    System.out.println("ready");
    boolean endless = Boolean.getBoolean("endless");
    if (!endless) {
      System.in.read();
    }
    Object[] kept = new Object[40_000];
    for (int round = 0; endless || round < 4; round++) {
      boolean isLast = round == 3;
      do {
        allocate(kept, isLast);
      } while (isLast && g1HasYetToRemark());
      awaitFirstCmsCycle();
      System.gc();
    }
    sink = kept;
    for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
      MemoryUsage usage = pool.getCollectionUsage();
      if (usage != null) {
        System.out.println("pool " + pool.getName() + ":" + usage.getUsed() + ":" + usage.getMax());
      }
    }
  }
}
