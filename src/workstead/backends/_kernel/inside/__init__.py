"""What runs in the kernel's container, as the package `workstead_kernel`, on a Python as old as 3.8.

    client        one for each cell: the run's command, which waits for the cell's turn and then for its end
    keeper        gives the clients their turns, relays output, and sees the interpreter end
    interpreter   holds the variables and runs the cells

The host writes a cell to the client's input, ahead of the run's own, and reads `frames` from the client's output.
"""
