import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.util.List;
import java.util.Scanner;

/** For each number on stdin, collects once, and asks every pool for its usage that many times. */
public class Monitor {
  public static void main(String[] args) {
    List<MemoryPoolMXBean> pools = ManagementFactory.getMemoryPoolMXBeans();
    for (Scanner requests = new Scanner(System.in); requests.hasNextInt(); ) {
      System.gc();
      for (int i = requests.nextInt(); i > 0; i--) {
        pools.forEach(MemoryPoolMXBean::getUsage);
      }
      System.out.println("done");
    }
  }
}
