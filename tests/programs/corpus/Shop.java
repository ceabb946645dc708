import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.Arrays;
import java.util.LinkedList;
import java.util.List;
import org.apache.catalina.LifecycleException;
import org.apache.catalina.startup.Tomcat;

/** A Tomcat that keeps about 70 MiB of sessions. Each request replaces the oldest. */
public class Shop extends HttpServlet {
  private static final Object[] sessions = new Object[8000];
  private static int oldest;
  private static volatile byte[] page;

  private static synchronized void replaceSession() {
    List<long[]> session = new LinkedList<>();
    for (int i = 0; i < 75; i++) {
      session.add(new long[10]);
    }
    sessions[oldest++ % sessions.length] = session;
  }

  @Override
  protected void doGet(HttpServletRequest request, HttpServletResponse response)
      throws IOException {
    replaceSession();
    int checksum = 0;
    for (int i = 0; i < 500; i++) {
      page = new byte[1024];
      for (int pass = 0; pass < 4; pass++) {
        checksum += Arrays.hashCode(page);
      }
    }
    response.getWriter().print("ok " + checksum);
  }

  public static void main(String[] arguments) throws LifecycleException {
    Tomcat tomcat = new Tomcat();
    tomcat.setPort(Integer.parseInt(System.getenv("PORT")));
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    var context = tomcat.addContext("", null);
    Tomcat.addServlet(context, "shop", new Shop()).addMapping("/");
    tomcat.init();
    while (oldest < sessions.length) {
      replaceSession();
    }
    // The sessions are then old, as in a server that has long been running.
    System.gc();
    tomcat.start();
    tomcat.getServer().await();
  }
}
