"""How often is the audit's verdict wrong?"""
