import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;

/** Collects for ever, and prints the JVM's own count of collections after each. */
public final class Count {
  private Count() {}

  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    System.in.read();
    while (true) {
      System.gc();
      long count = 0;
      for (GarbageCollectorMXBean bean : ManagementFactory.getGarbageCollectorMXBeans()) {
        count += bean.getCollectionCount();
      }
      System.out.println("count " + count);
      Thread.sleep(10);
    }
  }
}
