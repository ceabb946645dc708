/** Runs the command in its arguments five times. */
public class Spawn {
  public static void main(String[] args) throws Exception {
    for (int run = 0; run < 5; run++) {
      new ProcessBuilder(args).inheritIO().start().waitFor();
    }
  }
}
