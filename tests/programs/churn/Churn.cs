// Replaces the trees of a forest for three seconds, and prints for how many nanoseconds its first
// thread was in pauses.
using System;

static class Churn
{
    static readonly object?[] Forest = new object[1000];

    static object? Grow(int depth) => depth == 0 ? null : new[] { Grow(depth - 1), Grow(depth - 1) };

    static void Main()
    {
        var paused = typeof(GC).GetMethod("GetTotalPauseDuration")!;
        Console.WriteLine("ready");
        Console.ReadLine();
        var start = DateTime.UtcNow;
        for (int n = 0; (DateTime.UtcNow - start).TotalSeconds < 3; n++)
            Forest[n % Forest.Length] = Grow(10);
        Console.WriteLine($"done {((TimeSpan)paused.Invoke(null, null)!).Ticks * 100}");
        Console.ReadLine();
    }
}
