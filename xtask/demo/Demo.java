import java.util.ArrayDeque;

/** Allocates gently until stdin closes. */
public class Demo {
  public static void main(String[] args) throws Exception {
    Thread allocator = new Thread(Demo::allocate);
    allocator.setDaemon(true);
    allocator.start();
    System.out.println("ready");
    System.in.read();
  }

  private static void allocate() {
    ArrayDeque<byte[]> kept = new ArrayDeque<>();
    while (true) {
      kept.add(new byte[200_000]);
      if (kept.size() > 100) {
        kept.remove();
      }
      java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
    }
  }
}
