import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryUsage;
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
      for (int i = 0; i < 400_000; i++) {
        sink = new byte[500];
        if (i % 5 == 0) {
          kept[i / 5 % kept.length] = sink;
        }
        if (round == 3 && i % 100_000 == 0) {
          sink = new byte[2 << 20];
        }
      }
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
