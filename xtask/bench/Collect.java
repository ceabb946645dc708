import java.util.Scanner;
import java.util.concurrent.Semaphore;

/** Starts args[0] idle threads. Then, for each number on stdin, collects that many times. */
public class Collect {
  public static void main(String[] args) {
    Semaphore never = new Semaphore(0);
    for (int i = Integer.parseInt(args[0]); i > 0; i--) {
      Thread idler = new Thread(never::acquireUninterruptibly);
      idler.setDaemon(true);
      idler.start();
    }
    Scanner requests = new Scanner(System.in);
    while (requests.hasNextInt()) {
      for (int i = requests.nextInt(); i > 0; i--) {
        System.gc();
      }
      System.out.println("done");
    }
  }
}
