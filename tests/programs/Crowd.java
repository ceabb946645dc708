import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.concurrent.Semaphore;

/** Collects once among 5,000 idle threads, and logs what the collector's threads did for that. */
public class Crowd {
  private static String firstLine(File task, String file) throws IOException {
    return Files.readAllLines(new File(task, file).toPath()).get(0);
  }

  /** The number of the collector's threads, and the nanoseconds that they have run. */
  private static long[] collectorThreads() throws IOException {
    long[] totals = new long[2];
    for (File task : new File("/proc/self/task").listFiles()) {
      try {
        String name = firstLine(task, "comm");
        if (name.contains("GC Thread") || name.equals("VM Thread")) {
          totals[0]++;
          totals[1] += Long.parseLong(firstLine(task, "schedstat").split(" ")[0]);
        }
      } catch (IOException e) {
        // The JVM ends compiler threads that it no longer needs.
        continue;
      }
    }
    return totals;
  }

  public static void main(String[] args) throws Exception {
    Semaphore never = new Semaphore(0);
    for (int i = 0; i < 5000; i++) {
      new Thread(null, never::acquireUninterruptibly, "idle", 1 << 17).start();
    }
    Object[] kept = new Object[3_000_000];
    for (int i = 0; i < kept.length; i++) {
      kept[i] = new int[2];
    }
    System.out.println("ready");
    System.in.read();
    long[] before = collectorThreads();
    System.gc();
    long[] after = collectorThreads();
    System.out.println("started " + (after[0] - before[0]));
    System.out.println("cpu " + (after[1] - before[1]));
    Runtime.getRuntime().halt(kept[0] == null ? 1 : 0);
  }
}
