"""How well can sentiment be read from each layer of a frozen text model?"""
