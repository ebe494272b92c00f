"""The factored upwind (Godunov) equation at one node, and how it joins the source."""
