// For each number on stdin, allocates that many cycles, keeping the latest.
using System;

sealed class Cycle
{
    public string? Label;
    public Cycle? Next;

    static void Main()
    {
        var kept = new Cycle[10_000];
        while (Console.ReadLine() is string line)
        {
            for (int i = 0, count = int.Parse(line); i < count; i++)
            {
                var cycle = new Cycle { Label = i.ToString() };
                kept[i % kept.Length] = cycle.Next = cycle;
            }
            Console.WriteLine("done");
        }
    }
}
