import java.util.Scanner;

/** For each number on stdin, allocates that many cycles, keeping the latest. */
public class Allocate {
  private static final Object[] KEPT = new Object[10_000];

  public static void main(String[] args) {
    for (Scanner requests = new Scanner(System.in); requests.hasNextInt(); ) {
      allocate(requests.nextInt());
      System.out.println("done");
    }
  }

  private static void allocate(int count) {
    for (int i = 0; i < count; i++) {
      Object[] cycle = {Integer.toString(i), null};
      cycle[1] = cycle;
      KEPT[i % KEPT.length] = cycle;
    }
  }
}
