import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.lang.instrument.Instrumentation;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.Deflater;
import javax.management.ObjectName;

/** Loses time in the way that each line of stdin names, and then prints `done`. */
public class Stops {
  private static volatile Object sink;
  private static volatile boolean crowdMayGo;
  private static Instrumentation instrumentation;

  public static void premain(String options, Instrumentation given) {
    instrumentation = given;
  }

  /** Keeps every fifth array for a while, so that the collector has work. */
  private static void allocate(int keptArrays, int arrays) {
    Object[] kept = new Object[keptArrays];
    for (int i = 0; i < arrays; i++) {
      sink = new byte[500];
      if (i % 5 == 0) {
        kept[(int) (i / 5 * 7919L % kept.length)] = sink;
      }
    }
  }

  /**
   * Has `count` threads each allocate a megabyte at the same moment. A latch would have each wake
   * the next, and on a busy machine the collector would keep up with that.
   */
  private static void crowd(int count) throws InterruptedException {
    Runnable allocate = () -> {
      while (!crowdMayGo) {
        LockSupport.park();
      }
      try {
        sink = new byte[1 << 20];
      } catch (OutOfMemoryError expected) {
        // ZGC fails a thread that a whole cycle has not served. Its wait is logged all the same.
      }
    };
    Thread[] threads = new Thread[count];
    for (int i = 0; i < count; i++) {
      threads[i] = new Thread(allocate);
      threads[i].start();
    }
    crowdMayGo = true;
    for (Thread thread : threads) {
      LockSupport.unpark(thread);
    }
    for (Thread thread : threads) {
      thread.join();
    }
  }

  private static void grow() {
    List<long[]> kept = new ArrayList<>();
    for (int i = 0; i < 1_000_000; i++) {
      kept.add(new long[16]);
    }
  }

  /** Fills the heap, so that a young collection has no room for what survives it. */
  private static void exhaust() {
    List<byte[]> kept = new ArrayList<>();
    try {
      while (true) {
        kept.add(new byte[20_000]);
      }
    } catch (OutOfMemoryError expected) {
      kept.clear();
    }
  }

  /** Fills the heap many times over during each of another thread's JNI critical sections. */
  private static void allocateBesideDeflater() {
    byte[] input = new byte[8 << 20];
    byte[] output = new byte[9 << 20];
    new Random(1).nextBytes(input);
    Thread compressor = new Thread(() -> {
      for (int i = 0; i < 3; i++) {
        Deflater deflater = new Deflater();
        deflater.setInput(input);
        deflater.finish();
        deflater.deflate(output);
        deflater.end();
      }
    });
    compressor.start();
    while (compressor.isAlive()) {
      sink = new byte[100_000];
    }
  }

  private static long spin(int rounds) {
    long sum = 1;
    for (int i = 0; i < rounds; i++) {
      sum = sum * 31 + (sum >>> 7) + i;
    }
    return sum;
  }

  /** Collects while another thread is in a compiled counted loop, which has no safepoint. */
  private static void collectBesideLoop(int loops) throws InterruptedException {
    for (int i = 0; i < 20_000; i++) {
      sink = spin(1000);
    }
    Thread spinner = new Thread(() -> sink = spin(loops));
    spinner.start();
    Thread.sleep(50);
    System.gc();
    spinner.join();
  }

  private static void histogram(String... options) throws Exception {
    ManagementFactory.getPlatformMBeanServer().invoke(
        new ObjectName("com.sun.management:type=DiagnosticCommand"), "gcClassHistogram",
        new Object[] {options}, new String[] {String[].class.getName()});
  }

  private static void dumpHeap(boolean onlyLive) throws Exception {
    File file = new File(System.getProperty("java.class.path").split(":")[0], "heap.hprof");
    ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
        .dumpHeap(file.getPath(), onlyLive);
    file.delete();
  }

  private static void obey(String[] words) throws Exception {
    switch (words[0]) {
      case "collect":
        System.gc();
        break;
      case "allocate":
        allocate(Integer.parseInt(words[1]), Integer.parseInt(words[2]));
        break;
      case "crowd":
        crowd(Integer.parseInt(words[1]));
        break;
      case "grow":
        grow();
        break;
      case "exhaust":
        exhaust();
        break;
      case "deflate":
        allocateBesideDeflater();
        break;
      case "loop":
        collectBesideLoop(Integer.parseInt(words[1]));
        break;
      case "histogram":
        histogram(Arrays.copyOfRange(words, 1, words.length));
        break;
      case "heap-dump":
        dumpHeap(words.length > 1);
        break;
      case "thread-dump":
        sink = Thread.getAllStackTraces();
        break;
      case "redefine":
        instrumentation.retransformClasses(Stops.class);
        break;
      default:
        throw new IllegalArgumentException(words[0]);
    }
  }

  public static void main(String[] args) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    System.out.println("ready");
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      obey(line.split(" "));
      System.out.println("done");
    }
  }
}
