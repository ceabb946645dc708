import java.io.File;
import java.io.IOException;
import java.nio.file.Files;

/** Collects while another thread is in a long counted loop, or with an argument while none is. */
public class Stall {
  private static volatile long sink;

  private static long spin(int rounds) {
    long sum = 1;
    for (int i = 0; i < rounds; i++) {
      sum = sum * 31 + (sum >>> 7) + i;
    }
    return sum;
  }

  /** The nanoseconds that all threads have run, GC workers included. */
  private static long cpuTime() throws IOException {
    long sum = 0;
    for (File task : new File("/proc/self/task").listFiles()) {
      String counters = Files.readAllLines(new File(task, "schedstat").toPath()).get(0);
      sum += Long.parseLong(counters.split(" ")[0]);
    }
    return sum;
  }

  public static void main(String[] args) throws Exception {
    Object[] kept = new Object[1_500_000];
    for (int i = 0; i < kept.length; i++) {
      kept[i] = new int[2];
    }
    if (args.length == 0) {
      for (int i = 0; i < 20_000; i++) {
        sink = spin(1000);
      }
      Thread spinner = new Thread(() -> {
        while (true) {
          sink = spin(Integer.MAX_VALUE / 2);
        }
      });
      spinner.setDaemon(true);
      spinner.start();
    }
    cpuTime();
    System.out.println("ready");
    System.in.read();
    for (int i = 0; i < 5; i++) {
      long first = cpuTime();
      long before = cpuTime();
      System.gc();
      long after = cpuTime();
      // Reading the counters takes CPU time too.
      System.out.println("cpu " + (after - before - (before - first)));
      Thread.sleep(20);
    }
    sink = kept.length;
    Runtime.getRuntime().halt(0);
  }
}
