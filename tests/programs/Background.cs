// Has young collections run during long background ones, and prints how many did in each.
using System;

static class Background
{
    static object? garbage;

    static object? Grow(int depth) => depth == 0 ? null : new[] { Grow(depth - 1), Grow(depth - 1) };

    static void Main()
    {
        var forest = Grow(23);
        GC.Collect();
        Console.WriteLine("ready");
        Console.ReadLine();
        for (int cycle = 0; cycle < 4; cycle++)
        {
            long before = GC.GetGCMemoryInfo(GCKind.Background).Index;
            GC.Collect(2, GCCollectionMode.Forced, blocking: false);
            while (GC.GetGCMemoryInfo(GCKind.Background).Index == before) garbage = Grow(8);
            long background = GC.GetGCMemoryInfo(GCKind.Background).Index;
            Console.WriteLine($"during {GC.CollectionCount(0) - background}");
            for (var end = DateTime.UtcNow.AddSeconds(1); DateTime.UtcNow < end;) garbage = Grow(8);
        }
        GC.KeepAlive(forest);
    }
}
