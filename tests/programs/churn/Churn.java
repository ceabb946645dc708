import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;

/** Replaces the trees of a forest for three seconds. */
public final class Churn {
    private static final Object[] FOREST = new Object[1000];

    private Churn() { }

    private static Object grow(int depth) {
        return depth == 0 ? null : new Object[] {grow(depth - 1), grow(depth - 1)};
    }

    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        input.readLine();
        long end = System.nanoTime() + 3_000_000_000L;
        for (int n = 0; System.nanoTime() < end; n++) {
            FOREST[n % FOREST.length] = grow(10);
        }
        System.out.println("done");
        input.readLine();
    }
}
