<%-- Makes `garbage` KiB of garbage, keeps `leak` KiB for each second since it was first asked to,
     and answers only after `wait` milliseconds, or with `collect` after a full collection. --%>
<%@ page session="false" %>
<%!
static final java.util.List<byte[]> kept = new java.util.LinkedList<>();
static volatile byte[] dropped;
static long leakingSince;

static long number(jakarta.servlet.ServletRequest request, String name) {
  return Long.parseLong(java.util.Objects.requireNonNullElse(request.getParameter(name), "0"));
}
%>
<%
for (long i = number(request, "garbage"); i > 0; i--) dropped = new byte[1008];
if (number(request, "leak") > 0) {
  if (leakingSince == 0) leakingSince = System.nanoTime();
  double due = (System.nanoTime() - leakingSince) / 1e9 * number(request, "leak");
  // With its header and its node in the list, each takes 1 KiB.
  while (kept.size() < due) kept.add(new byte[984]);
}
if (number(request, "collect") > 0) System.gc();
Thread.sleep(number(request, "wait"));
%>ok
